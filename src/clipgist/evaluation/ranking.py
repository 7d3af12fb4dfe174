"""Computes the metrics of video summarisation, which say how well one video's moments are ranked."""

import numpy as np

from clipgist.arrays import Floats, Mask
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import MIN_VIDEOS, Metrics, mean_with_t_interval, signed_rank, with_intervals
from clipgist.evaluation.rank_statistics import kendall, rankdata, spearman

NAMES = ("kendall", "spearman", "map50", "map15", "precision15", "precision30", "precision50")
_SEGMENT_SECONDS = 5
_BINS = 100
_MIN_CLIPS = 4


def ranking(corpus: Corpus, predicted: Floats, *, cross_validated: bool = False) -> Metrics:
    """Return each ranking metric's mean over the videos, with 95% intervals. `predicted` is (clips,)."""
    videos = [rank_video(corpus.where(rows), predicted[rows]) for _, rows in corpus.by_video()]
    groups = corpus.video_footage
    means = {}
    for name in NAMES:
        values = np.array([video.get(name, np.nan) for video in videos], float)
        mean, interval = mean_with_t_interval(values, groups, cross_validated=cross_validated)
        lowest = -1 if name in ("kendall", "spearman") else 0
        means[name] = mean, interval and np.clip(interval, lowest, 1).tolist()
    return with_intervals(means) | {"videos": sum(map(bool, videos))}


def paired_ranking(
    corpus: Corpus, first: Floats, second: Floats, *, cross_validated: bool = False
) -> Metrics:
    """Return the mean gain in tau of `first` over `second`, its 95% interval, and Wilcoxon's test of it."""
    heat = corpus.curve
    gains = np.array(
        [
            _kendall(heat[rows], first[rows]) - _kendall(heat[rows], second[rows])
            if _can_rank(heat[rows])
            else np.nan
            for _, rows in corpus.by_video()
        ],
        float,
    )
    is_ranked = np.isfinite(gains)
    gains = gains[is_ranked]
    groups = np.unique(corpus.video_footage[is_ranked], return_inverse=True)[1]
    gain, interval = mean_with_t_interval(gains, groups, cross_validated=cross_validated)
    by_group = np.bincount(groups, gains) / np.bincount(groups)
    return {"kendall_gain": gain, "interval": interval, **signed_rank(by_group)}


def is_rankable(corpus: Corpus) -> bool:
    """Say whether enough of the videos have the clips, and the varying curve, that it takes to rank them."""
    if corpus.has_video_labels:
        return False
    is_ranked = np.array([_can_rank(corpus.curve[rows]) for _, rows in corpus.by_video()])[corpus.groups]
    groups = corpus.footage
    needed = min(MIN_VIDEOS, len(np.unique(groups)))
    return bool(is_ranked.mean() >= 0.5) and len(np.unique(groups[is_ranked])) >= needed


def rank_video(clips: Corpus, predicted: Floats) -> dict[str, float]:
    """Return the ranking metrics of one video, or none if it has too few clips or a flat curve."""
    [video] = clips.videos
    heat = clips.curve
    if not _can_rank(heat):
        return {}
    segments = _sample(clips, predicted, np.arange(_SEGMENT_SECONDS / 2, video.seconds, _SEGMENT_SECONDS))
    bins = _sample(clips, predicted, (np.arange(_BINS) + 0.5) * video.seconds / _BINS)
    varies = np.ptp(predicted) > 0
    return {
        "kendall": _kendall(heat, predicted),
        "spearman": spearman(heat, predicted) if varies else 0,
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
    hits = rankdata(-predicted[positive], "max")
    return float(np.mean(hits / rankdata(-predicted, "max")[positive]))


def precision(truth: Floats, predicted: Floats, share: float) -> float:
    """Return the precision at k, where k is the number of values in the top `share` of the truth.

    Equal predictions share the last places.
    """
    if len(truth) < 2:
        return np.nan
    positive = top_share(truth, share)
    first, last = rankdata(-predicted, "min"), rankdata(-predicted, "max")
    picked = ((positive.sum() - first + 1) / (last - first + 1)).clip(0, 1)
    return float(picked[positive].mean())


def _can_rank(truth: Floats) -> bool:
    return len(truth) >= _MIN_CLIPS and bool(np.ptp(truth) > 0)


def _kendall(truth: Floats, predicted: Floats) -> float:
    return kendall(truth, predicted) if np.ptp(predicted) else 0


def _sample(clips: Corpus, predicted: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Return the true and the predicted curve at those of `times`, in seconds, that some clip covers."""
    [video] = clips.videos
    before = np.searchsorted(clips["start_s"], times, "right") - 1
    truth = video.heatmap.at(times)
    covered = (before >= 0) & (times < clips["end_s"][before]) & ~np.isnan(truth)
    return truth[covered], np.interp(times[covered], clips["centre_s"], predicted)
