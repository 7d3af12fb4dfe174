"""Computes the metrics of video summarisation, which say how well one video's moments are ranked."""

import numpy as np
from scipy import stats

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import Metrics, mean_of_videos, with_intervals

NAMES = ("kendall", "spearman", "map50", "map15", "precision15", "precision30", "precision50")
_SEGMENT_SECONDS = 5
_BINS = 100
_MIN_CLIPS = 4


def ranking(corpus: Corpus, predicted: Floats, seed: int) -> Metrics:
    """Return each ranking metric's mean over the videos, with 95% intervals. `predicted` is (clips,)."""
    videos = [rank_video(corpus.where(rows), predicted[rows]) for _, rows in corpus.by_video()]
    groups = corpus.video_footage
    means = {
        name: mean_of_videos([video.get(name, np.nan) for video in videos], seed, groups) for name in NAMES
    }
    return with_intervals(means) | {"videos": sum(map(bool, videos))}


def rank_video(clips: Corpus, predicted: Floats) -> dict[str, float]:
    """Return the ranking metrics of one video, or none if it has too few clips or a flat curve."""
    [video] = clips.videos
    heat = clips.curve
    if len(clips) < _MIN_CLIPS or not np.ptp(heat):
        return {}
    segments = _sample(clips, predicted, np.arange(_SEGMENT_SECONDS / 2, video.seconds, _SEGMENT_SECONDS))
    bins = _sample(clips, predicted, (np.arange(_BINS) + 0.5) * video.seconds / _BINS)
    varies = np.ptp(predicted) > 0
    return {
        "kendall": float(stats.kendalltau(heat, predicted).statistic) if varies else 0,
        "spearman": float(stats.spearmanr(heat, predicted).statistic) if varies else 0,
        **{f"map{top}": average_precision(*segments, top / 100) for top in (50, 15)},
        **{f"precision{top}": precision(*bins, top / 100) for top in (15, 30, 50)},
    }


def top_share(values: Floats, share: float) -> Mask:
    """Return a mask of about the highest `share` of the values.

    Equal values go in or stay out together, so that time never breaks a tie.
    """
    count = max(round(share * len(values)), 1)
    least = np.sort(values)[-count]
    above, reaching = np.asarray(values > least), np.asarray(values >= least)
    is_nearer = count - above.sum() < reaching.sum() - count or reaching.all()
    return above if above.any() and is_nearer else reaching


def average_precision(truth: Floats, predicted: Floats, share: float) -> float:
    """Return the average precision at retrieving the top `share` of the truth."""
    if len(truth) < 2:
        return np.nan
    positive = top_share(truth, share)
    hits = stats.rankdata(-predicted[positive], "max")
    return float(np.mean(hits / stats.rankdata(-predicted, "max")[positive]))


def precision(truth: Floats, predicted: Floats, share: float) -> float:
    """Return the precision at k, where k is the number of values in the top `share` of the truth.

    Equal predictions share the last places.
    """
    if len(truth) < 2:
        return np.nan
    positive = top_share(truth, share)
    first, last = stats.rankdata(-predicted, "min"), stats.rankdata(-predicted, "max")
    picked = ((positive.sum() - first + 1) / (last - first + 1)).clip(0, 1)
    return float(picked[positive].mean())


def _sample(clips: Corpus, predicted: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Return the true and the predicted curve at those of `times`, in seconds, that some clip covers."""
    [video] = clips.videos
    before = np.searchsorted(clips["start_s"], times, "right") - 1
    truth = video.heatmap.at(times)
    covered = (before >= 0) & (times < clips["end_s"][before]) & ~np.isnan(truth)
    return truth[covered], np.interp(times[covered], clips["centre_s"], predicted)
