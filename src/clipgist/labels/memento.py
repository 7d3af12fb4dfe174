"""Memento10k's JSON, and VideoMem's list of captions."""

import math
import re
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.labels.annotation import Annotation, names_of, split_in_name
from clipgist.labels.youtube import MAX_BYTES, valid_text

_CAPTION_LINE = re.compile(r"([^\t]+\.[A-Za-z]\w{1,3})\t([^\t]*)")


def is_memento(document: Any) -> bool:
    """yt-dlp's entries have a `filename` too, but beside an `id`."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "filename" in first and ("mem_score" in first or "id" not in first)


def memento_annotations(entries: list[Any], location: str) -> list[Annotation]:
    """The test set's entries have no score."""
    found, origin, split = [], storage.printable(location), split_in_name(location)
    for number, entry in enumerate(entries, 1):
        where = f"{location}, entry {number}"
        if not (isinstance(entry, dict) and isinstance(entry.get("filename"), str) and entry["filename"]):
            raise UsageError(f"{where} has no filename")
        score, captions = entry.get("mem_score"), entry.get("captions") or []
        captions = [captions] if isinstance(captions, str) else captions
        if not (isinstance(captions, list) and all(isinstance(caption, str) for caption in captions)):
            raise UsageError(f"{where}: its captions are not a list of texts")
        texts = [text for caption in captions if (text := valid_text(caption.strip()))]
        scores = {} if score in (None, "") or score != score else {"memorability": _number(score, where)}
        names = names_of(file=valid_text(entry["filename"]), url=None)
        found.append(Annotation(names, origin, split, scores, texts))
    return found


def read_caption_list(location: str) -> list[Annotation] | None:
    """Lines of a file's name, a tab and words-joined-by-dashes. None for a file that is not that."""
    try:
        lines = storage.read_given(location, MAX_BYTES).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        return None
    matches = [
        (n, _CAPTION_LINE.fullmatch(line.strip(" "))) for n, line in enumerate(lines, 1) if line.strip()
    ]
    if not (matches and matches[0][1]):
        return None
    found, origin, split = [], storage.printable(location), split_in_name(location)
    for number, match in matches:
        if not match:
            raise UsageError(f"{location}, line {number} is not a file's name, a tab and a caption")
        caption = match[2].strip() if " " in match[2].strip() else match[2].replace("-", " ").strip()
        names = names_of(file=match[1], url=None)
        found.append(Annotation(names, origin, split, captions=[caption] if caption else []))
    return found


def _number(value: Any, where: str) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{where}: mem_score {str(value)[:40]!r} is not a number")
