"""Refuses multi-page TIFFs, of which FFmpeg would silently read only the first page."""

from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from clipgist.errors import VideoError

_SIGNATURES = (b"II*\0", b"MM\0*")
_NEW_SUBFILE_TYPE = 254
_REDUCED_OR_MASK = 0b101
_SEARCHED_PAGES = 32


def check_single_page(file: BinaryIO, head: bytes) -> None:
    """Raise VideoError for a TIFF with a second page. Thumbnails, masks and pyramid levels do not count."""
    if not head.startswith(_SIGNATURES):
        return
    from PIL import ImageSequence, TiffImagePlugin

    file.seek(0)
    # What Pillow cannot parse is left to the decoder, which says why if it fails too.
    with suppress(OSError, SyntaxError, TypeError, ValueError, KeyError):
        image = TiffImagePlugin.TiffImageFile(file)
        area = image.width * image.height
        for _ in islice(ImageSequence.Iterator(image), 1, _SEARCHED_PAGES):
            is_marked = image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK
            if not is_marked and 2 * image.width * image.height > area:
                raise VideoError(
                    "this TIFF has several pages, and an image has one; "
                    "split it with ImageMagick's `magick FILE page-%d.png`"
                )
