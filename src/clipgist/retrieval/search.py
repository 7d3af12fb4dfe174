"""Finds the clips of a store that best match a text, or that are most like one of its clips."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipgist import storage
from clipgist.arrays import Floats, Mask
from clipgist.errors import UsageError
from clipgist.extraction.spec import CLIPS
from clipgist.features.base import steps_of
from clipgist.messages import plural
from clipgist.retrieval.results import SearchHit, SearchResults
from clipgist.retrieval.selection import APART_SECONDS, Candidates, pick_distinct
from clipgist.retrieval.similarity import ClipMatches, PathwayRows, unit
from clipgist.settings.base import PathLike
from clipgist.store.lookup import clips_named, describe_clips
from clipgist.store.reader import Store, open_store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.store.vectors import Matrix, Vectors
from clipgist.video.sampling import centres

_EXAMPLE_FRAMES = 16
"""An example with more frames is represented by this many, evenly spaced."""


class _Query(NamedTuple):
    """Holds what to compare the rows of one pathway with: Q x D unit vectors, and how much each counts."""

    rows: PathwayRows
    vectors: Matrix
    weights: Floats


def search(
    store: PathLike,
    text: str | None = None,
    *,
    like: str | None = None,
    top: int = 10,
    features: str | None = None,
    apart: float | None = None,
) -> SearchResults:
    """Find the clips that best match a text, or that are most like one clip, or both.

    A clip scores by its best frame, so a short event in a long clip is found. No two results overlap.

    Args:
        store: The store's folder or prefix.
        text: What to look for, such as "a dog". It needs `embed` or keywords in the store.
        like: A clip's id, or VIDEO@TIME for the clip at that time. Clips that overlap it are left out.
        top: The most clips to return.
        features: The features to search, such as "keywords". By default it is those that cover the most
            videos, and among equals `embed`.
        apart: The least seconds between the best frames of two results from one video. By default it is 10,
            and less only where that would return fewer than `top` clips. A value that is given also holds
            between a result and the example.

    Raises:
        UsageError: An argument is wrong, or the store has no features that can answer the query.
    """
    _check_arguments(text, like, top, features, apart)
    text = storage.printable(text or "").strip() or None
    if not (text or like):
        raise UsageError('say what to look for: a TEXT such as "a dog", or --like CLIP_ID')
    opened = open_store(store)
    clips = opened.table(CLIPS, CLIP_COLUMNS)
    if not clips:
        raise UsageError(f"{opened.location} has no clips; add some with `clipgist extract`")
    example = _one_clip(opened, clips, like) if like else None
    query = _first_query(opened, _pathways(opened, features, for_text=bool(text)), text, example)
    matches = query.rows.match(clips, query.vectors, query.weights)
    matched = clips.take(matches.clips)
    # Overlapping clips tie when they share their best frame. The one that holds more of the event wins.
    ranked = np.lexsort((-matches.means, -matches.scores))
    like_hit = None
    if example:
        place = pc.index(matched["clip_id"], example["clip_id"][0]).as_py()
        [like_hit] = _hits(opened, matched, matches, [place])
        ranked = ranked[~_too_near(like_hit, matched, matches.times_s, apart or 0)[ranked]]
    columns = (matched[name].to_numpy()[ranked].tolist() for name in ("video_id", "start_s", "end_s"))
    candidates = Candidates._make([*columns, matches.times_s[ranked].tolist()])
    picked = ranked[pick_distinct(candidates, top, APART_SECONDS if apart is None else [apart])]
    return SearchResults(
        _hits(opened, matched, matches, picked.tolist()),
        store=opened,
        text=text,
        like=like_hit,
        features=query.rows.pathway,
        warnings=_warnings(query.rows.pathway, len(clips), len(matched)),
    )


def _check_arguments(text: object, like: object, top: object, features: object, apart: object) -> None:
    for name, value in (("text", text), ("like", like), ("features", features)):
        if not isinstance(value, str | None):
            raise UsageError(f"{name} is one string, not {type(value).__name__}")
    if not isinstance(top, Integral) or top < 1:
        raise UsageError(f"--top is a number of clips, 1 or more, not {top!r}")
    if apart is not None and not (isinstance(apart, Real) and float(apart) >= 0):
        raise UsageError(f"--apart is a number of seconds, 0 or more, not {apart!r}")


def _one_clip(store: Store, clips: pa.Table, name: str) -> pa.Table:
    named = clips_named(store, clips, name)
    if len(named) > 1:
        raise UsageError(
            f"--like takes one clip, and {name!r} is a video of {len(named):,}. "
            f"Add a time after an @, as in {named['clip_id'][len(named) // 2]}"
        )
    return named


def _pathways(store: Store, features: str | None, *, for_text: bool) -> list[PathwayRows]:
    """Return the pathway that the user names, or else all of them, from the best to search to the worst."""
    vectors = Vectors(store)
    names = vectors.resolve([features] if features else [])
    pathways = [PathwayRows(store, name, vectors.feature(name)) for name in names]

    def preference(rows: PathwayRows) -> tuple[int, bool, bool]:
        has_sharp_frames = bool(rows.feature and steps_of(rows.feature))
        # An average keeps the look of a scene, but blurs the things that a text names.
        is_average = bool(rows.feature and rows.feature.is_windowed)
        return -rows.file_count(), not has_sharp_frames, for_text and is_average

    return sorted(pathways, key=preference) if len(pathways) > 1 else pathways


def _first_query(
    store: Store, pathways: Sequence[PathwayRows], text: str | None, example: pa.Table | None
) -> _Query:
    """Make the query for the first pathway that can answer it."""
    problems = []
    for rows in pathways:
        try:
            return _query(rows, text, example)
        except UsageError as error:
            problems.append(str(error))
    remedy = "Add features with `clipgist extract VIDEOS --out STORE --features embed`"
    if text:
        remedy = (
            "Text needs embed by an encoder of images and text, as the default is, or keywords. "
            f"{remedy}, or search by example with --like CLIP_ID and no text"
        )
    raise UsageError(f"cannot search {store.location}: {'; '.join(dict.fromkeys(problems))}. {remedy}")


def _query(rows: PathwayRows, text: str | None, example: pa.Table | None) -> _Query:
    """Encode a text and read an example's frames. Where there are both, a score is the mean of the two."""
    groups = []
    if text:
        if rows.feature is None:
            raise UsageError(f"the imported vectors {rows.pathway} have no text encoder")
        groups.append(unit(rows.feature.encode_text([text])))
    if example:
        if not (vectors := rows.vectors_of(example)):
            raise UsageError(f"the clip {example['clip_id'][0]} has no {rows.pathway}")
        groups.append(np.stack(vectors)[centres(len(vectors), min(len(vectors), _EXAMPLE_FRAMES))])
    weights = [np.full(len(group), 1 / (len(group) * len(groups))) for group in groups]
    return _Query(rows, np.concatenate(groups), np.concatenate(weights))


def _too_near(example: SearchHit, clips: pa.Table, times_s: Floats, apart: float) -> Mask:
    """Say which clips overlap the example, or have their best frame within `apart` seconds of its own."""
    in_video: Mask = pc.equal(clips["video_id"], example.video_id).to_numpy()
    starts_before: Mask = clips["start_s"].to_numpy() < example.end_s
    ends_after: Mask = clips["end_s"].to_numpy() > example.start_s
    return in_video & ((starts_before & ends_after) | (np.abs(times_s - example.time_s) < apart))


def _hits(store: Store, matched: pa.Table, matches: ClipMatches, places: list[int]) -> list[SearchHit]:
    clips = describe_clips(store, matched.take(pa.array(places, pa.int64())))
    # Rounding can take the cosine of two equal vectors just past 1.
    scores = matches.scores[places].clip(-1, 1).tolist()
    return [
        SearchHit(**clip, score=score, time_s=time_s)
        for clip, score, time_s in zip(clips, scores, matches.times_s[places].tolist(), strict=True)
    ]


def _warnings(pathway: str, clip_count: int, searched: int) -> list[str]:
    if searched == clip_count:
        return []
    return [
        f"Only {searched:,} of {plural(clip_count, 'clip')} could be searched; the rest have no {pathway}."
    ]
