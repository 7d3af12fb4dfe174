"""Averages several people's ratings of a video, and reads two sets of them: TVSum and QVHighlights."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clipgist import storage
from clipgist.arrays import Floats
from clipgist.errors import UsageError
from clipgist.labels.annotation import Annotation, split_in_name
from clipgist.labels.heatmap import Bin, Heatmap, even_bins, ordered_bins

_TVSUM_LINE = re.compile(r'[^\t]+\t[^\t]*\t"?(?:[\d.]+, ?){2,}[\d.]*"?\s*')
_TVSUM_START_BYTES = 1024
_QVHIGHLIGHTS_CLIP_SECONDS = 2


def mean_of_raters(ratings: ArrayLike) -> list[Bin]:
    """Return the mean rating of each stretch, from rows of start, end and value that may overlap."""
    starts, ends, values = np.array(ratings, float).T
    edges = np.unique(np.r_[starts, ends])
    firsts = np.searchsorted(edges, starts)
    lengths = np.searchsorted(edges, ends) - firsts
    covered = np.arange(lengths.sum()) + np.repeat(firsts + lengths - lengths.cumsum(), lengths)
    raters = np.bincount(covered)
    rated = np.flatnonzero(raters)
    means = np.bincount(covered, np.repeat(values, lengths))[rated] / raters[rated]
    return list(zip(edges[rated].tolist(), edges[rated + 1].tolist(), means.tolist(), strict=True))


def is_tvsum(data: bytes) -> bool:
    """Tell whether a file starts with a video's id, its category and a list of scores, with tabs between."""
    start = (
        data[:_TVSUM_START_BYTES].decode(json.detect_encoding(data), errors="ignore").lstrip().splitlines()
    )
    return bool(start and _TVSUM_LINE.fullmatch(start[0]))


def read_tvsum(location: str, data: bytes) -> list[Heatmap]:
    """Read a line for each video and rater, and return the raters' mean.

    The scores are spread evenly over the video, since the file does not give its frame rate.
    """
    ratings: defaultdict[str, list[Floats]] = defaultdict(list)
    for number, line in enumerate(data.decode(json.detect_encoding(data), errors="replace").splitlines(), 1):
        if line.strip():
            name, scores = _tvsum_row(line, f"{location}, line {number}")
            edges = np.arange(len(scores) + 1) / len(scores)
            ratings[name].append(np.column_stack([edges[:-1], edges[1:], scores]))
    origin = storage.printable(location)
    return [
        Heatmap(
            name, origin, *ordered_bins(mean_of_raters(np.vstack(rows))), curve_type="rating", unit="fraction"
        )
        for name, rows in ratings.items()
    ]


def _tvsum_row(line: str, where: str) -> tuple[str, Floats]:
    try:
        name, _category, scores = line.strip().split("\t")
        values = np.asarray_chkfinite(scores.strip('", ').split(","), float)
    except ValueError as error:
        raise UsageError(f"{where} is not a video's id, a category and scores with commas between") from error
    return name.strip('" '), values


def is_qvhighlights(entry: Any) -> bool:
    """Tell whether JSON is a query of QVHighlights."""
    return (
        isinstance(entry, dict) and bool(entry.get("vid")) and bool(entry.keys() & {"qid", "saliency_scores"})
    )


def read_qvhighlights(entries: Sequence[Mapping[str, Any]], location: str) -> list[Heatmap | Annotation]:
    """Return each video's mean saliency, and its split if the file is named after one.

    A clip that is not listed scores 0, as in the set's own evaluation. Where a video has several queries, a
    clip has the highest of its scores.
    """
    by_video: defaultdict[str, list[Floats]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        if not is_qvhighlights(entry):
            raise UsageError(f"{location}, line {number} has no vid")
        if "saliency_scores" in entry:
            by_video[str(entry["vid"])].append(_saliency(entry, f"{location}, video {entry['vid']!r}"))
    if not by_video:
        raise UsageError(
            f"{location} has no saliency_scores; QVHighlights' test file is published without them"
        )
    origin = storage.printable(location)
    labels: list[Heatmap | Annotation] = []
    for name, queries in by_video.items():
        if len({len(scores) for scores in queries}) > 1:
            raise UsageError(f"{location}: the queries of {name!r} give it different durations")
        bins = even_bins(np.max(queries, axis=0).tolist(), _QVHIGHLIGHTS_CLIP_SECONDS * len(queries[0]))
        labels.append(Heatmap(name, origin, *bins, curve_type="rating", unit="s"))
        if split := split_in_name(location):
            labels.append(Annotation((name,), origin, split))
    return labels


def _saliency(entry: Mapping[str, Any], where: str) -> Floats:
    """Return the raters' mean for each of a video's clips."""
    try:
        scores = np.zeros(round(float(entry["duration"]) / _QVHIGHLIGHTS_CLIP_SECONDS + 0.01))
        for clip, ratings in zip(entry["relevant_clip_ids"], entry["saliency_scores"], strict=True):
            if not 0 <= clip < len(scores):
                raise ValueError(f"clip {clip} lies outside its {entry['duration']} s")
            scores[int(clip)] = np.asarray_chkfinite(ratings, float).sum() / np.size(ratings)
        if not len(scores) or np.isnan(scores).any():
            raise ValueError("it has no duration, or a clip has no score")
    except KeyError as error:
        raise UsageError(f"{where} has no {error}") from error
    except (TypeError, ValueError, IndexError, OverflowError, MemoryError) as error:
        raise UsageError(f"{where}: its saliency_scores cannot be used: {error}") from error
    return scores
