"""Writes and reads the tables of labels for whole videos: scores, responses, captions and splits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from clipgist.labels.annotation import DEV, LONG, SHORT, TEST, TRAIN, VAL, Annotation
from clipgist.store.part_files import rows_of
from clipgist.store.reader import Store
from clipgist.store.schemas import CAPTIONS, RESPONSES, SCHEMAS, SCORES, SPLITS
from clipgist.store.writer import Writer

# New rows take the place of the stored ones that agree with them in these columns.
_KEYS = {
    SCORES: ["video_id", "target"],
    RESPONSES: ["video_id", "term"],
    CAPTIONS: ["video_id"],
    SPLITS: ["video_id"],
}


def put_annotations(writer: Writer, by_video: Mapping[str, Sequence[Annotation]]) -> list[str]:
    """Store each video's annotations, and return an error for each video on which two files disagree.

    Nothing of such a video changes.
    """
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in _KEYS}
    errors = []
    splits = _stored_splits(writer.store)
    for video_id, annotations in by_video.items():
        if conflict := _conflict(video_id, annotations):
            errors.append(conflict)
            continue
        for name, row in _rows(annotations, splits.get(video_id)):
            rows[name].append(row | {"video_id": video_id})
    for name, keys in _KEYS.items():
        if rows[name]:
            new = pa.Table.from_pylist(rows[name], SCHEMAS[name])
            old = writer.store.table(name)
            kept = old.join(new.select(keys), keys, join_type="left anti", use_threads=False)
            writer.replace(name, pa.concat_tables([kept, new]).sort_by([(key, "ascending") for key in keys]))
    return errors


def read_scores(store: Store) -> dict[str, dict[str, float]]:
    """Return the scores by target, and then by video id."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for row in rows_of(store.table(SCORES)):
        scores[row["target"]][row["video_id"]] = row["score"]
    return dict(scores)


def read_captions(store: Store) -> dict[str, list[str]]:
    """Return each video's captions."""
    captions: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows_of(store.table(CAPTIONS)):
        captions[row["video_id"]].append(row["caption"])
    return dict(captions)


def read_response_times(store: Store, target: str) -> dict[str, list[float]]:
    """Return each video's response times in seconds, leaving out misses.

    They are long-term responses for the target `memorability_long`, and short-term ones for any other. A
    store that has only the other term's gives those.
    """
    times: dict[str, defaultdict[str, list[float]]] = {SHORT: defaultdict(list), LONG: defaultdict(list)}
    for row in rows_of(store.table(RESPONSES, ["video_id", "term", "rt_s"]).drop_null()):
        times[row["term"]][row["video_id"]].append(row["rt_s"])
    return dict((target == "memorability_long" and times[LONG]) or times[SHORT] or times[LONG])


def read_splits(store: Store) -> dict[str, str]:
    """Return each video's official split: train, val or test.

    A dev set counts as val if the store has a train set and no val set, and otherwise as train.
    """
    splits = _stored_splits(store)
    dev = VAL if TRAIN in splits.values() and VAL not in splits.values() else TRAIN
    return {video_id: dev if split == DEV else split for video_id, split in splits.items()}


def _stored_splits(store: Store) -> dict[str, str]:
    return {row["video_id"]: row["split"] for row in rows_of(store.table(SPLITS))}


def _conflict(video_id: str, annotations: Sequence[Annotation]) -> str | None:
    """Return an error message if two annotations of one video give different scores or splits."""
    first_seen: dict[str, tuple[object, Annotation]] = {}
    for annotation in annotations:
        values: dict[str, object] = dict(annotation.scores)
        if annotation.split not in (None, DEV):
            values["split"] = annotation.split
        if annotation.split in (DEV, TEST):
            values["split, dev or test"] = annotation.split
        for key, value in values.items():
            other, source = first_seen.setdefault(key, (value, annotation))
            if other != value:
                return (
                    f"{source.origin} ({source.name}) and {annotation.origin} ({annotation.name}) "
                    f"give {video_id} a different {key.partition(',')[0]}, {other} and {value}; "
                    "give only one of them"
                )
    return None


def _rows(
    annotations: Sequence[Annotation], stored_split: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (table name, row) for one video's annotations, without duplicates."""
    scores = {
        target: (score, annotation.origin)
        for annotation in annotations
        for target, score in annotation.scores.items()
    }
    for target, (score, origin) in scores.items():
        yield SCORES, {"target": target, "score": score, "origin": origin}
    captions = {caption: annotation.origin for annotation in annotations for caption in annotation.captions}
    for caption, origin in captions.items():
        yield CAPTIONS, {"caption": caption, "origin": origin}
    # A second copy of a file must not count its viewers twice.
    origins = {
        (annotation.term, tuple(annotation.responses)): annotation.origin for annotation in annotations
    }
    for (term, responses), origin in origins.items():
        for response in responses:
            yield RESPONSES, {"term": term, **response._asdict(), "origin": origin}
    # VideoMem's dev set is its train and val sets together, so it tells less than those do.
    most_specific = min(
        (annotation for annotation in annotations if annotation.split),
        key=lambda annotation: annotation.split == DEV,
        default=None,
    )
    if most_specific and not (most_specific.split == DEV and stored_split in (TRAIN, VAL)):
        yield SPLITS, {"split": most_specific.split, "origin": most_specific.origin}
