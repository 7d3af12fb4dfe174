"""Fits a model to each video, and tests it on held-out blocks of that video."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from clipgist.analysis.across import Section
from clipgist.analysis.fits import RidgeFits, display_name
from clipgist.arrays import Floats, Indices
from clipgist.evaluation import folds
from clipgist.evaluation.corpus import Corpus, LabelledVideo
from clipgist.evaluation.metrics import (
    MIN_VIDEOS,
    Metrics,
    is_above_zero,
    mean_of_videos,
    r2,
    signed_rank,
    with_intervals,
)
from clipgist.models.solver import PAPER_ALPHA, RidgeSolver, predict_held_out
from clipgist.settings.study import StudySettings
from clipgist.store.vectors import Matrix

MIN_CLIPS = 30
_FOLDS = 3
_METRICS = ("r2", "r2_alpha_1", "r2_shuffled")


def long_videos(
    corpus: Corpus, target: str, count: int
) -> tuple[list[tuple[LabelledVideo, slice]], list[str]]:
    """Return the videos that can be cut into `count` blocks with gaps between, and a note on the rest."""

    def is_usable(clips: Corpus) -> bool:
        if len(clips) < MIN_CLIPS or not np.ptp(clips[target]):
            return False
        split = folds.blocks(clips, count)
        return all(split.train(fold).sum() >= MIN_CLIPS // 5 for fold in range(count))

    usable = [(video, rows) for video, rows in corpus.by_video() if is_usable(corpus.where(rows))]
    total = len(corpus.videos)
    note = (
        f"{total - len(usable):,} of {total:,} videos are left out: holding out a stretch takes {MIN_CLIPS} "
        "clips, and a curve that varies and has bins much shorter than the video."
    )
    return usable, [note] if len(usable) < total else []


def per_video(
    fits: RidgeFits,
    corpus: Corpus,
    compared: Sequence[str],
    settings: StudySettings,
    show_stage: Callable[[str], None],
) -> Section:
    """Return ridge's R² within each video for each pathway, with means and paired comparisons."""
    videos, notes = long_videos(corpus, settings.target, _FOLDS)
    groups = np.unique(corpus.footage[[rows.start for _, rows in videos]], return_inverse=True)[1]
    by_pathway: dict[str, list[Metrics]] = {display_name([pathway]): [] for pathway in compared}
    for pathway in compared if videos else ():
        matrix = fits.matrix(pathway, corpus)
        name = display_name([pathway])
        for number, (video, rows) in enumerate(videos, 1):
            show_stage(f"Within videos, {name}: {number} of {len(videos)}")
            with threadpool_limits(1):  # On matrices this small, threads cost more than they save.
                metrics = _fit_video(corpus.where(rows), matrix[rows], settings)
            by_pathway[name].append(
                {"video_id": video.video_id, "title": video.title, "features": name, **metrics}
            )
    if 0 < len(set(groups)) < MIN_VIDEOS:
        notes.append(f"Too few videos for intervals or a verdict: those take {MIN_VIDEOS} separate ones.")
    return {
        "rows": [row for rows in by_pathway.values() for row in rows],
        "summary": [_summarise(name, rows, groups, settings) for name, rows in by_pathway.items() if rows],
        "comparisons": list(_compare(by_pathway, groups)) if videos else [],
        "notes": notes,
    }


def _fit_video(clips: Corpus, matrix: Matrix, settings: StudySettings) -> Metrics:
    target: Floats = clips[settings.target]
    blocks = folds.blocks(clips, _FOLDS)

    def as_in_the_paper(split: folds.Folds) -> float:
        predicted = np.empty(len(target))
        for fold in range(_FOLDS):
            model = make_pipeline(StandardScaler(), Ridge(PAPER_ALPHA))
            train, test = split.train(fold), split.test(fold)
            predicted[test] = model.fit(matrix[train].astype(float), target[train]).predict(matrix[test])
        return r2(target, predicted)

    return {
        "clips": len(clips),
        "r2": r2(target, predict_held_out(RidgeSolver([matrix], target, blocks), _FOLDS, None)[0]),
        "r2_alpha_1": as_in_the_paper(blocks),
        "r2_shuffled": as_in_the_paper(folds.shuffled(len(clips), settings.seed, _FOLDS)),
    }


def _summarise(name: str, rows: Sequence[Metrics], groups: Indices, settings: StudySettings) -> Metrics:
    means = with_intervals(
        {
            metric_name: mean_of_videos([row[metric_name] for row in rows], settings.seed, groups)
            for metric_name in _METRICS
        }
    )
    interval = means["intervals"]["r2"]
    return means | {
        "features": name,
        "videos": len(rows),
        "median_r2": float(np.median([row["r2"] for row in rows])),
        "signal_metric": "r2",
        "signal": is_above_zero(interval) if interval else None,
    }


def _compare(by_pathway: dict[str, list[Metrics]], groups: Indices) -> Iterator[Metrics]:
    """Yield a paired test of the first pathway against each other one."""
    (first, ours), *others = by_pathway.items()
    for second, theirs in others:
        pairs = list(zip(ours, theirs, strict=True))
        gains = np.array([a["r2"] - b["r2"] for a, b in pairs])
        shuffled = np.array([a["r2_shuffled"] - b["r2_shuffled"] for a, b in pairs])
        yield {
            "first": first,
            "second": second,
            **signed_rank(np.bincount(groups, gains) / np.bincount(groups)),
            "shuffled_wins": int((np.bincount(groups, shuffled) > 0).sum()),
            "gains": {row["video_id"]: gain for row, gain in zip(ours, gains.tolist(), strict=True)},
        }
