"""Sums up a store."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from clipgist import storage
from clipgist.extraction.outcome import FAILED, OK, PARTIAL
from clipgist.extraction.spec import CLIPS
from clipgist.store.reader import Store
from clipgist.store.schemas import LABELS
from clipgist.video.flags import Flags


class Problem(NamedTuple):
    """A file that was not read in full."""

    source: str
    status: str
    reason: str


@dataclass(frozen=True)
class Status:
    """Holds what `clipgist status` prints."""

    location: str
    settings: dict[str, float]
    files: dict[str, int]
    footage_seconds: float
    clips: int
    flagged: dict[str, int]
    windows: dict[str, int]
    """The rows of each window in the first table of gist."""
    gist_model: str | None
    variants: dict[str, dict[str, Any]]
    """The model behind each other table of features, and how many rows have each status."""
    imported: list[str]
    labelled: dict[str, int]
    images: int
    bytes: int
    problems: list[Problem]


def sum_up(store: Store) -> Status:
    """Count what a store holds."""
    models = {name: feature.weights and feature.weights.model for name, feature in store.variants.items()}
    gist_model = models.pop(store.windowed[0]) if store.windowed else None
    videos = list(store.video_rows(["source", "status", "reason", "duration_s"]))
    counts = Counter(video["status"] for video in videos)
    clips = store.table(CLIPS, Flags._fields)
    labelled = store.table(LABELS, ["video_id"])["video_id"]
    return Status(
        location=store.location,
        settings=store.card["clips"],
        files={
            **{status: counts[status] for status in (OK, PARTIAL, FAILED)},
            "unfinished": max(len(store.inputs()) - len(videos), 0),
        },
        footage_seconds=sum(video["duration_s"] or 0 for video in videos),
        clips=clips.num_rows,
        flagged={name: clips[name].to_pylist().count(True) for name in Flags._fields},
        windows=store.windows(),
        gist_model=gist_model,
        variants={
            name: {"model": model, "rows": dict(store.statuses(name))} for name, model in models.items()
        },
        imported=store.imported(),
        labelled={"videos": len(labelled.unique()), "clips": len(labelled)},
        images=sum(1 for _ in store.images()),
        bytes=sum(entry.size for entry in storage.walk(store.location)),
        problems=sorted(Problem(v["source"], v["status"], v["reason"]) for v in videos if v["status"] != OK),
    )
