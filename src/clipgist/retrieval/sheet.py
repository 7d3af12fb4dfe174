"""Draws a search's results as a contact sheet of real frames."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure

from clipgist.canvas import GREY, INK, ORANGE, canvas, short
from clipgist.errors import ClipgistError
from clipgist.extraction.spec import CLIPS
from clipgist.models.sources import sources_of
from clipgist.retrieval.results import SearchHit, SearchResults
from clipgist.store.reader import Store
from clipgist.store.schemas import CLIP_COLUMNS
from clipgist.video.frames import read_frame_index, read_frames
from clipgist.video.spans import clock
from clipgist.video.stills import Pixels, Shape

_MOST_CLIPS = 60
_COLUMNS = 5
_SHAPE = Shape(480)
# Sizes are in inches.
_CELL_WIDTH = 2.4
_TEXT_LINE = 0.17
_CELL_CHARACTERS = 36


class Sheet(NamedTuple):
    """Holds a contact sheet, and a sentence about each thing that it could not show."""

    figure: Figure
    warnings: list[str]


def draw_sheet(results: SearchResults) -> Sheet:
    """Draw the example, if there is one, and then the best frame of each result."""
    cells = [("Example", results.like)] if results.like else []
    cells += [(f"{rank}. Score {hit.score:.3f}", hit) for rank, hit in enumerate(results[:_MOST_CLIPS], 1)]
    frames, warnings = _best_frames(results.store, [hit for _, hit in cells])
    title = f"{short(results.describe_query(), 70)}, by {results.features}"
    if len(results) > _MOST_CLIPS:
        title += f": the best {_MOST_CLIPS} of {len(results):,}"
        warnings.append(f"The contact sheet shows only the best {_MOST_CLIPS} clips.")
    rows = max(math.ceil(len(cells) / _COLUMNS), 1)
    columns = max(math.ceil(len(cells) / rows), 3)
    aspect = min(median([frame.shape[0] / frame.shape[1] for frame in frames.values()] or [9 / 16]), 16 / 9)
    text_lines = 4 if any(hit.keywords for _, hit in cells) else 3
    height = 0.4 + rows * (aspect * _CELL_WIDTH + text_lines * _TEXT_LINE)
    with canvas(height, columns * _CELL_WIDTH) as figure:
        figure.suptitle(title, fontsize=10)
        for place, (heading, hit) in enumerate(cells, 1):
            axes = figure.add_subplot(rows, columns, place)
            colour = ORANGE if hit is results.like else INK
            _draw_cell(axes, heading, hit, frames.get(hit.clip_id), aspect, colour)
    return Sheet(figure, warnings)


def _draw_cell(
    axes: Any, heading: str, hit: SearchHit, frame: Pixels | None, aspect: float, colour: str
) -> None:
    if frame is None:
        axes.text(0.5, 0.5, "The video cannot be read", color=GREY, ha="center", transform=axes.transAxes)
        axes.set_facecolor("#f2f3f5")
    else:
        axes.imshow(frame)
        # Every cell has one shape, and a frame of another shape is centred in it.
        axes.set_adjustable("datalim")
    axes.set_box_aspect(aspect)
    axes.set_title(f"{heading}, {clock(hit.start_s)} to {clock(hit.end_s)}", color=colour, fontsize=9)
    name, _, start = hit.clip_id.rpartition("@")
    caption = [f"{short(name, _CELL_CHARACTERS - len(start) - 1)}@{start}"]
    if hit.keywords:
        caption.append(short(", ".join(hit.keywords), _CELL_CHARACTERS))
    axes.set_xlabel("\n".join(caption), fontsize=8, loc="left")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _best_frames(store: Store, hits: Sequence[SearchHit]) -> tuple[dict[str, Pixels], list[str]]:
    """Return the frames by clip id, and a sentence about each video that could not be read."""
    times_s = {hit.clip_id: hit.time_s for hit in hits}
    clips = store.table(CLIPS, CLIP_COLUMNS)
    clips = clips.filter(pc.is_in(clips["clip_id"], pa.array(list(times_s), pa.string())))
    columns = {name: clips[name].to_numpy() for name in CLIP_COLUMNS}
    frames: dict[str, Pixels] = {}
    problems = []
    for source in sources_of(store, columns):
        clip_ids = columns["clip_id"][source.rows]
        try:
            source.check()
            frame_index = read_frame_index(source.location)
            indices = list(map(frame_index.frame_at, source.file_times(times_s[one] for one in clip_ids)))
            images = dict(read_frames(source.location, indices, _SHAPE))
        except ClipgistError as error:
            problems.append(f"{error}.")
            continue
        frames |= {
            one: images[index] for one, index in zip(clip_ids, indices, strict=True) if index in images
        }
    return frames, problems
