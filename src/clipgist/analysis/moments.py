"""Runs the top moments experiment, in which classifiers tell a video's most replayed clips from the rest."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.parallel import Parallel, delayed

from clipgist.analysis.across import Section, alone_and_together
from clipgist.analysis.fits import RidgeFits, display_name
from clipgist.analysis.within import MIN_CLIPS, long_videos
from clipgist.arrays import Floats, Mask
from clipgist.cpus import cores
from clipgist.evaluation import folds
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import Metrics, mean_of_videos, with_intervals
from clipgist.evaluation.ranking import top_share
from clipgist.models.solver import Pathways, pathway_scaled
from clipgist.settings.study import StudySettings

SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)
FOREST = "Random forest"
_METRICS = ("auc", "auc_same_block", "f1", "auc_shuffled", "f1_shuffled")

ClassifierKey = tuple[str, float]
"""A classifier, and the share of clips that are positive."""


def classifiers(seed: int, gamma: float) -> dict[str, Any]:
    """Return a new, unfitted classifier of each kind, by name. `gamma` is for the SVC's RBF kernel."""
    common = {"class_weight": "balanced", "random_state": seed}
    return {
        "SVC": SVC(gamma=gamma, **common),
        "LinearSVC": LinearSVC(**common),
        "Logistic": LogisticRegression(**common),
        FOREST: RandomForestClassifier(32, **common),
        "SGD": SGDClassifier(**common),
    }


def top_moments(
    fits: RidgeFits,
    corpus: Corpus,
    pathways: Sequence[str],
    settings: StudySettings,
    show_stage: Callable[[str], None],
) -> Section:
    """Return each classifier's mean AUC and F1 over the videos, for each feature set and top share."""
    sample, notes = _sample(corpus, settings)
    if not len(sample):
        return {"rows": [], "notes": notes}
    matrices = {name: fits.matrix(name, sample) for name in pathways}
    # The paper's best is the image with its sound.
    with_sound = [
        (pathways[0], name)
        for name in pathways[1:]
        if (feature := fits.vectors.feature(name)) and feature.modality == "sound"
    ]
    sets = dict.fromkeys(alone_and_together(pathways) + with_sound)
    jobs = [(names, rows) for names in sets for _, rows in sample.by_video()]
    results = Parallel(min(cores(), len(jobs)), return_as="generator", max_nbytes=None)(
        delayed(classify_video)(sample.where(rows), [matrices[name][rows] for name in names], settings.seed)
        for names, rows in jobs
    )
    cells: defaultdict[tuple[str, str, float], list[Metrics]] = defaultdict(list)
    for number, ((names, _), result) in enumerate(zip(jobs, results, strict=True), 1):
        show_stage(f"Classifying top moments: {number} of {len(jobs)}")
        for (classifier, share), metrics in result.items():
            cells[display_name(names), classifier, share].append(metrics)
    groups = sample.video_footage
    rows = [
        {"features": features, "classifier": classifier, "top": share}
        | with_intervals(
            {f: mean_of_videos([video[f] for video in videos], settings.seed, groups) for f in _METRICS}
        )
        | {"videos": sum(bool(np.isfinite(video["auc"])) for video in videos)}
        for (features, classifier, share), videos in cells.items()
    ]
    return {"rows": rows, "notes": notes}


def classify_video(clips: Corpus, pathways: Pathways, seed: int) -> dict[ClassifierKey, Metrics]:
    """Return one video's AUC and F1 for each classifier and share, on blocks and on shuffled folds."""
    results: defaultdict[ClassifierKey, Metrics] = defaultdict(dict)
    splits = {"": folds.blocks(clips, folds.FOLDS), "_shuffled": folds.shuffled(len(clips), seed)}
    for suffix, split in splits.items():
        for (name, share), scores in _decision_scores(clips.curve, pathways, split, seed).items():
            # A block is left out where the others have one class only. Any constant for it would bias AUC.
            tested = ~np.isnan(scores)
            truth = top_share(clips.curve, share)[tested]
            has_both_classes = truth.any() and not truth.all()
            results[name, share] |= {
                f"auc{suffix}": float(roc_auc_score(truth, scores[tested])) if has_both_classes else np.nan,
                f"f1{suffix}": float(f1_score(truth, scores[tested] > 0)) if has_both_classes else np.nan,
            }
            if not suffix:
                results[name, share]["auc_same_block"] = _same_block_auc(
                    truth, scores[tested], split.fold[tested]
                )
    return dict(results)


def _same_block_auc(truth: Mask, scores: Floats, fold: NDArray[np.intp]) -> float:
    """Return the AUC over pairs of clips that one model scored, for which chance is 0.5.

    Pooled scores fall below that without any signal: a block rich in top moments leaves few to learn from.
    """
    blocks = [block for block in (fold == n for n in np.unique(fold)) if 0 < truth[block].mean() < 1]
    pairs = [truth[block].sum() * (~truth[block]).sum() for block in blocks]
    aucs = [roc_auc_score(truth[block], scores[block]) for block in blocks]
    return float(np.average(aucs, weights=pairs)) if blocks else np.nan


def _decision_scores(
    heat: Floats, pathways: Pathways, split: folds.Folds, seed: int
) -> dict[ClassifierKey, Floats]:
    """Return each clip's score while its fold was held out. Above zero means a top moment."""
    scores = {(name, share): np.full(len(heat), np.nan) for name in classifiers(seed, 1) for share in SHARES}
    for fold in range(len(split)):
        train, test = split.train(fold), split.test(fold)
        features = pathway_scaled(pathways, train)
        rotated = _rotate_to_row_space(features.astype(float)) * np.sqrt(features.shape[1] / len(pathways))
        for share, name, classifier in _candidates(seed, 1 / features.shape[1]):
            if 0 < (truth := top_share(heat, share)[train]).sum() < len(truth):
                inputs = features if name == FOREST else rotated
                with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
                    classifier.fit(inputs[train], truth)
                scores[name, share][test] = (
                    classifier.predict_proba(inputs[test])[:, 1] - 0.5
                    if name == FOREST
                    else classifier.decision_function(inputs[test])
                )
    return scores


def _candidates(seed: int, gamma: float) -> Iterator[tuple[float, str, Any]]:
    return ((share, *named) for share in SHARES for named in classifiers(seed, gamma).items())


def _rotate_to_row_space(features: Floats) -> Floats:
    """Rotate the features so that they need no more columns than there are rows.

    Dot products and distances stay the same, so only tree classifiers can tell the difference.
    """
    if features.shape[1] <= len(features):
        return features
    values, axes = np.linalg.eigh(features @ features.T)
    return np.asarray(axes * np.sqrt(values.clip(0)))


def _sample(corpus: Corpus, settings: StudySettings) -> tuple[Corpus, list[str]]:
    """Return the videos and clips that the settings' limits allow, and notes on what was left out."""
    videos, notes = long_videos(corpus, corpus.curve_name, folds.FOLDS)
    if 0 < (limit := settings.moment_videos) < len(videos):
        notes.append(f"Run on a random {limit:,} of the {len(videos):,} videos (--moment-videos).")
        videos = [
            videos[n] for n in sorted(np.random.default_rng(settings.seed).permutation(len(videos))[:limit])
        ]
    max_clips = max(settings.moment_clips or len(corpus), MIN_CLIPS)
    if any(rows.stop - rows.start > max_clips for _, rows in videos):
        notes.append(f"Run on at most {max_clips:,} evenly spaced clips of each video (--moment-clips).")
    chosen = np.zeros(len(corpus), bool)
    for _, rows in videos:
        chosen[np.linspace(rows.start, rows.stop - 1, max_clips).round().astype(int)] = True
    return corpus.where(chosen), notes
