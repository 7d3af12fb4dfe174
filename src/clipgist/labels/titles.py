"""Finds a store's videos by their titles, after which analytics exports are named."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.inputs.identity import InputFile
from clipgist.labels.youtube import read_title


class Titles:
    """Matches a title with the videos' file names and info files, whatever its case and punctuation."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files = [file for file in files if file.start is None]

    def videos(self, title: str) -> list[str]:
        """Return the ids of the videos that have a title."""
        key = _key(title)
        return sorted(self._by_name.get(key) or self._by_info.get(key, set())) if key else []

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        videos = defaultdict(set)
        for file in self._files:
            stem = posixpath.splitext(posixpath.basename(file.source))[0]
            videos[_key(re.sub(r"\[[^\[\]]+\]$", "", stem))].add(file.video_id)
        return videos

    @cached_property
    def _by_info(self) -> dict[str, set[str]]:
        videos = defaultdict(set)
        for file, title in zip(
            self._files, storage.for_each(_title_in, [file.sidecar for file in self._files]), strict=True
        ):
            videos[_key(title)].add(file.video_id)
        return videos


def _title_in(sidecar: str) -> str:
    with suppress(UsageError):
        return read_title(sidecar) or ""
    return ""


def _key(title: str) -> str:
    """Return a title's letters and digits, since each program replaces the rest in its own way.

    A space stays between two numbers, so that "1-12" is not "11-2".
    """
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))
