"""The decoding half of the pass: a piece of a video in, clips with their averages out."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from clipgist.errors import VideoError
from clipgist.features.work import GIST, IMAGES, PREVIEWS, Clip, Gist, Output, Piece, PieceEnd, Recipe
from clipgist.video.averaging import ClipMeans, ClipRequest, average_clips
from clipgist.video.colour import Image
from clipgist.video.reader import Video, VideoFacts
from clipgist.video.spans import FOREVER, SECOND, Span

_SIDES = {IMAGES: FOREVER, PREVIEWS: 640}


def decode_piece(
    piece: Piece, recipe: Recipe, tick: Callable[[], None] = lambda: None
) -> Iterator[Clip | PieceEnd]:
    """Each clip that still needs something, then one PieceEnd."""
    grid = recipe.grid
    span = Span(
        grid.span(piece.first).start, FOREVER if piece.stop is None else grid.span(piece.stop - 1).end
    )
    with Video(piece.location, tick, threads=piece.threads) as video:
        timeline = video.timeline(Span(span.start, min(span.end, piece.max_duration)))
        duration = timeline.duration
        if duration > piece.max_duration:
            raise VideoError(f"the video is over the limit of {piece.max_duration / SECOND / 60:g} minutes")
        if duration == FOREVER and grid.trim:
            duration = video.duration(horizon=span.end + grid.trim)
        missing = {
            number: piece.missing(recipe, number, duration) for number in piece.clips_to_do(recipe, duration)
        }
        spans = {number: grid.span(number, duration) for number in missing}
        if recipe.ending and piece.stop is None and (ending := grid.ending(Span(*timeline.edges[-2:]))):
            number = grid.indices(duration).stop
            spans[number], missing[number] = ending, list(recipe.outputs)
        requests = [
            ClipRequest(number, spans[number], sorted({o.window for o in outputs if o.window}))
            for number, outputs in missing.items()
        ]
        side = max(_SIDES.get(output.kind, 0) for output in recipe.outputs)
        for means in average_clips(video, timeline, grid, requests, side=side):
            yield _clip(piece.file_id, means, missing.pop(means.request.number))
        yield PieceEnd(
            piece.file_id,
            facts=video.facts,
            duration=None if duration == FOREVER else duration,
            damage=tuple(
                damage for damage in timeline.damage if damage.end > span.start and damage.start < span.end
            ),
            lost_clips=tuple(missing),
        )


def survey(location: str, tick: Callable[[], None]) -> Iterator[tuple[VideoFacts, int]]:
    """A file's facts and duration, without decoding it."""
    with Video(location, tick) as video:
        yield video.facts, video.quick_duration()


def _clip(file_id: str, means: ClipMeans, outputs: Sequence[Output]) -> Clip:
    gists: dict[int, Gist] = {}
    pictures = {}
    for kind, window in outputs:
        if kind == GIST:
            mean = means.windows[window]
            if id(mean) not in gists:
                # Half the bytes of float32. Eight bits would band smooth averages and shift their features.
                gists[id(mean)] = Gist([], mean.frame_count, mean.small.astype(np.float16))
            gists[id(mean)].windows.append(window)
        elif kind in _SIDES and (image := means.windows[window].whole) is not None:
            pictures[window] = _encode(image, ".png" if kind == IMAGES else ".jpg")
    request = means.request
    return Clip(
        file_id, request.number, request.span, means.frame_count, means.flags, list(gists.values()), pictures
    )


def _encode(image: Image, suffix: str) -> bytes:
    pixels = cv2.cvtColor(cv2.convertScaleAbs(image, alpha=255), cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels)[1].tobytes()
