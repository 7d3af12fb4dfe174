"""Reads the stored grids of frames, a clip at a time."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipgist.errors import UsageError
from clipgist.features.base import Feature
from clipgist.messages import plural
from clipgist.store.part_files import read_groups
from clipgist.store.reader import Store
from clipgist.store.vectors import as_array
from clipgist.video.sampling import Sampling

Grids = NDArray[np.float16]
"""Frames x cells x channels."""


def grid_sampling(feature: Feature | None) -> Sampling | None:
    """Return the frames of a clip whose whole grids a feature stores, or None if it stores no grids."""
    sampling = feature.needs(feature.parts).sampling if feature and feature.stored_grid else None
    return sampling if isinstance(sampling, Sampling) else None


def frame_counts(store: Store) -> dict[str, int]:
    """Return how many frames a clip has in each table of grids."""
    samplings = {name: grid_sampling(feature) for name, feature in store.variants.items()}
    return {name: sampling.frame_count for name, sampling in samplings.items() if sampling}


def frames_table(store: Store, named: Sequence[str], segments: int) -> str:
    """Return the table of grids that is named, or else the one with most frames a clip."""
    variants = frame_counts(store)
    if not variants:
        raise UsageError(
            f"{store.location} has no frames. Add them with `clipgist extract --features frames`"
        )
    name, *others = named or [max(variants, key=variants.__getitem__)]
    if others or name not in variants:
        raise UsageError(
            f"an attention model learns from one table of frames: --features {' or '.join(variants)}"
        )
    if (count := variants[name]) < segments:
        raise UsageError(
            f"--segments {segments} is more than the {plural(count, 'frame')} a clip that the store "
            "has; extract more with --frames-per-clip"
        )
    return name


def stored_grids(store: Store, name: str, clip_ids: Collection[str]) -> Iterator[tuple[str, Grids]]:
    """Yield the grids of those clips that have any, in the store's order, from a row group at a time."""
    shape = store.variants[name].stored_grid
    assert shape
    locations = store.part_locations(name) if len(clip_ids) else []
    columns = ["clip_id", "position", "features"]
    wanted = pa.array(list(clip_ids), pa.string())
    for _, group in read_groups(locations, columns, where={"clip_id": wanted}, at_once=1):
        ids = np.array(group["clip_id"].to_pylist())
        positions = group["position"].to_numpy()
        values = as_array(group["features"]).reshape(-1, *shape)
        # A row group holds whole clips.
        for clip_id in dict.fromkeys(ids.tolist()):
            rows = np.flatnonzero(ids == clip_id)
            yield clip_id, values[rows[positions[rows].argsort()]]
