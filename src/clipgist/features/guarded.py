"""Decoding that always ends in a report, whatever the file does to the decoder."""

import errno
from collections.abc import Iterator
from dataclasses import replace

from clipgist.errors import VideoError, cause
from clipgist.features.child import Child, ChildKilledError, ChildLostError
from clipgist.features.decoding import decode_piece
from clipgist.features.work import Clip, Piece, PieceEnd, Recipe

TRIES = 2
_SHORTAGES = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)


def guarded_decode(
    child: Child, piece: Piece, recipe: Recipe, *, stall_seconds: float
) -> Iterator[Clip | PieceEnd]:
    """`decode_piece` in a child process. No clip comes twice, and a failure becomes the end's error."""
    given: set[int] = set()
    for _ in range(TRIES):
        try:
            for item in child.stream(decode_piece, piece, recipe, stall_seconds=stall_seconds):
                if isinstance(item, PieceEnd):
                    end = replace(item, clip_count=len(given))
                elif item.number not in given:
                    given.add(item.number)
                    yield item
        except VideoError as error:
            end = PieceEnd(piece.file_id, len(given), error=str(error))
        except (ChildLostError, OSError) as error:
            reason = f"{describe(error)}, on each of {TRIES} tries"
            is_the_machines = (
                isinstance(error, ChildKilledError) or getattr(error, "errno", None) in _SHORTAGES
            )
            end = PieceEnd(piece.file_id, len(given), error=reason, is_the_machines=is_the_machines)
            continue
        break
    yield end


def describe(error: Exception) -> str:
    return f"the file could not be read: {cause(error)}" if isinstance(error, OSError) else str(error)
