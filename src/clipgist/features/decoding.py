"""The decoding half of the pass: a piece of a video in, clips with their averages out."""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from clipgist.features.work import GIST, IMAGES, Clip, Gist, Output, Piece, PieceEnd, Recipe
from clipgist.video.averaging import ClipMeans, ClipRequest, average_clips
from clipgist.video.colour import Image
from clipgist.video.reader import Video, VideoFacts
from clipgist.video.spans import FOREVER, Span


def decode_piece(
    piece: Piece, recipe: Recipe, tick: Callable[[], None] = lambda: None
) -> Iterator[Clip | PieceEnd]:
    """Each clip that still needs something, then one PieceEnd."""
    grid = recipe.grid
    span = Span(
        grid.span(piece.first).start, FOREVER if piece.stop is None else grid.span(piece.stop - 1).end
    )
    with Video(piece.location, tick) as video:
        timeline = video.timeline(span)
        duration = timeline.duration
        if duration == FOREVER and grid.trim:
            duration = video.duration(horizon=span.end + grid.trim)
        missing = {
            number: piece.missing(recipe, number, duration) for number in piece.clips_to_do(recipe, duration)
        }
        requests = [
            ClipRequest(number, grid.span(number, duration), sorted({o.window for o in outputs if o.window}))
            for number, outputs in missing.items()
        ]
        for means in average_clips(video, timeline, grid, requests, full_size=bool(recipe.windows(IMAGES))):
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
    pngs = {}
    for kind, window in outputs:
        if kind == GIST:
            mean = means.windows[window]
            if id(mean) not in gists:
                # Half the bytes of float32. Eight bits would band smooth averages and shift their features.
                gists[id(mean)] = Gist([], mean.frame_count, mean.small.astype(np.float16))
            gists[id(mean)].windows.append(window)
        elif kind == IMAGES and (image := means.windows[window].full_size) is not None:
            pngs[window] = _png(image)
    request = means.request
    return Clip(
        file_id, request.number, request.span, means.frame_count, means.flags, list(gists.values()), pngs
    )


def _png(image: Image) -> bytes:
    pixels = cv2.cvtColor(cv2.convertScaleAbs(image, alpha=255), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", pixels)[1].tobytes()
