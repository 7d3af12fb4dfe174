"""Which video a heatmap belongs to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from clipgist.inputs.identity import InputFile
from clipgist.labels.heatmap import Heatmap
from clipgist.labels.youtube import SIDECAR

# yt-dlp's own file names are "Title [ID].ext".
_BRACKETED = re.compile(r"\[([^\[\]]+)\]$")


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

    def videos(self, heatmap: Heatmap) -> list[str]:
        """More than one where a name is shared, and none where nothing answers to it."""
        keys = [("sidecar", heatmap.origin), ("id", heatmap.name), ("name", heatmap.name)]
        if heatmap.origin.endswith(SIDECAR):
            stem = posixpath.basename(heatmap.origin).removesuffix(SIDECAR)
            keys += [("id", stem), ("name", stem)]
        return next((sorted(self._videos[key]) for key in keys if key in self._videos), [])
