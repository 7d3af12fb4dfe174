"""Which video a heatmap or an annotation belongs to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from clipgist.inputs.identity import InputFile
from clipgist.labels.heatmap import Heatmap
from clipgist.labels.youtube import SIDECAR

# yt-dlp's own file names are "Title [ID].ext".
_BRACKETED = re.compile(r"\[([^\[\]]+)\]$")
_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,3}$")


def sidecar_of(location: str) -> str:
    return posixpath.splitext(location)[0] + SIDECAR


class Matcher:
    """Tries the surest kind of name first: the file beside it, the video_id, then the file's name."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._videos: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for file in files:
            self._videos["id", file.video_id].add(file.video_id)
            if file.start is None:
                name = posixpath.basename(file.source)
                stem = posixpath.splitext(name)[0]
                self._videos["sidecar", sidecar_of(file.source)].add(file.video_id)
                for known_as in (name, stem, *_BRACKETED.findall(stem)):
                    self._videos["name", known_as].add(file.video_id)
                folders = file.source.split("/")
                for depth in range(len(folders) - 1):
                    self._videos["name", "/".join(folders[depth:])].add(file.video_id)

    def videos(self, heatmap: Heatmap) -> list[str]:
        """More than one where a name is shared, and none where nothing answers to it."""
        keys = [("sidecar", heatmap.origin), ("id", heatmap.name), ("name", heatmap.name)]
        if heatmap.origin.endswith(SIDECAR):
            stem = posixpath.basename(heatmap.origin).removesuffix(SIDECAR)
            keys += [("id", stem), ("name", stem)]
        return self._first(keys)

    def named(self, names: Sequence[str]) -> list[str]:
        """Failing the names as given, they are tried without folders, then without the file's suffix."""
        paths = [posixpath.normpath(name) for name in names]
        files = [posixpath.basename(path) for path in paths]
        tried = [*names, *paths, *files, *(_SUFFIX.sub("", name) for name in files)]
        return self._first([(kind, name) for name in tried for kind in ("id", "name")])

    def _first(self, keys: Iterable[tuple[str, str]]) -> list[str]:
        return next((sorted(self._videos[key]) for key in keys if key in self._videos), [])
