"""The saliency metrics as one would write them with SciPy and scikit-learn, a frame at a time."""

import cv2
import numpy as np
from scipy import ndimage, special, stats
from sklearn.metrics import auc, roc_curve


def gaze_map(x, y, size, sigma, side=224):
    """Blur the fixations on the picture's own pixels, and resize."""
    picture = np.zeros(size[::-1])
    np.add.at(picture, (y, x), 1)
    return cv2.resize(ndimage.gaussian_filter(picture, sigma), (side, side), interpolation=cv2.INTER_AREA)


def scaled(values):
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.ones_like(values)


def auc_judd(guess, rows, columns):
    unfixated = np.ones(guess.shape, bool)
    unfixated[rows, columns] = False
    positives, negatives = guess[rows, columns], guess[unfixated]
    labels = np.r_[np.ones(len(positives), bool), np.zeros(len(negatives), bool)]
    false, true, thresholds = roc_curve(labels, np.r_[positives, negatives], drop_intermediate=False)
    at_fixations = np.isin(thresholds, positives)
    return auc(np.r_[0, false[at_fixations], 1], np.r_[0, true[at_fixations], 1])


def metrics(guess, truth, rows, columns):
    """AUC-Judd, NSS, CC and KLD of two maps that are not constant."""
    return (
        auc_judd(guess, rows, columns),
        stats.zscore(guess, axis=None)[rows, columns].mean(),
        stats.pearsonr(guess.ravel(), truth.ravel()).statistic,
        special.rel_entr(truth / truth.sum(), guess / guess.sum() + np.finfo(float).eps).sum(),
    )
