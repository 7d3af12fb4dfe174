"""Finds the label files in a folder or zip archive, and the names of the video that each may be of.

YouTube Studio exports one video's retention as "Audience retention FROM_TO TITLE.zip", which holds a table
for all viewers and further tables for parts of the audience.
"""

import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.in_memory import MemoryFile
from clipgist.inputs.names import bracketed_ids
from clipgist.labels.youtube import MAX_BYTES, SIDECAR
from clipgist.messages import strerror

# These are the names of Studio's tables, the best first. Any other name ranks between the two groups.
_OF_ALL_VIEWERS = ("all", "organic")
_OF_LAST_RESORT = ("detailed activity", "paid")
_STUDIO_NAME = re.compile(r".*?\d{4}-\d\d-\d\d_\d{4}-\d\d-\d\d[ _](.+)")
_COPY_NUMBER = re.compile(r" \(\d+\)$")
_EXPORT_WORD = r"(?:audience[ _-])?(?:retention|engagement|heatmap|analytics)"
_EXPORT_WORDS = re.compile(rf"^{_EXPORT_WORD}[ ._-]+|[ ._-]+{_EXPORT_WORD}$", re.IGNORECASE)


def is_archive(location: str) -> bool:
    """Tell whether a file is named as a zip archive is."""
    return location.lower().endswith(".zip")


def archive_members(location: str, suffixes: tuple[str, ...]) -> list[str]:
    """Return the files with these suffixes in a zip archive, in memory, as if the archive were a folder."""
    try:
        with storage.open_file(location) as file, zipfile.ZipFile(file) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(suffixes) and not re.search(r"(^|/)\.", member.filename)
            ]
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise UsageError(
                    f"{location} unpacks to over {MAX_BYTES >> 20:,} MB; unpack it, and give the folder"
                )
            return [MemoryFile(f"{location}/{member.filename}", archive.read(member)) for member in members]
    except OSError as error:
        raise UsageError(f"{location}: {strerror(error)}") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        raise UsageError(
            f"{location} cannot be unpacked ({error}); download it again, or unpack it yourself"
        ) from error


def named_after(location: str) -> str:
    """Return a label file's name without its suffix, which may be a video's name."""
    name = posixpath.basename(storage.printable(location))
    return name.removesuffix(SIDECAR) if name.endswith(SIDECAR) else posixpath.splitext(name)[0]


def own_names(location: str) -> list[str]:
    """Return the names that a file's own name may give its video, the surest first."""
    return _readings(named_after(location))


def folder_names(location: str) -> list[str]:
    """Return the names that a file's folder, or the archive that it is in, may give its video."""
    folders = storage.printable(location).split("/")[:-1]
    archives = [folder[: -len(".zip")] for folder in folders if is_archive(folder)]
    return [name for folder in [*folders[-1:], *archives[-1:]] for name in _readings(folder)]


def _readings(name: str) -> list[str]:
    """Return a name, and that less a browser's "(1)", Studio's dates, or a word such as "retention"."""
    names = [name, _COPY_NUMBER.sub("", name)]
    names += [match[1] for one in names if (match := _STUDIO_NAME.fullmatch(one))]
    names += [_EXPORT_WORDS.sub("", one) for one in names]
    names += [video_id for one in names for video_id in bracketed_ids(one)]
    return list(filter(None, dict.fromkeys(names)))


def without_audience_parts(
    locations: Sequence[str], is_of_export: Callable[[str], bool], is_readable: Callable[[str], bool]
) -> list[str]:
    """Return the files less those that another table of the same export makes needless.

    Args:
        locations: All the label files.
        is_of_export: Tells whether a file is a table of Studio's that is not named after a video itself.
        is_readable: Tells whether such a table holds one curve, and not one for each part of the audience.
    """
    exports: defaultdict[str, list[str]] = defaultdict(list)
    for location in filter(is_of_export, locations):
        exports[posixpath.dirname(location)].append(location)

    def best_of(tables: list[str]) -> list[str]:
        names = {location: named_after(location).lower() for location in tables}
        for wanted in _OF_ALL_VIEWERS:
            if best := [location for location in tables if names[location] == wanted]:
                return best
        readable = list(filter(is_readable, tables)) or tables
        return [location for location in readable if names[location] not in _OF_LAST_RESORT] or readable

    needless = set()
    for tables in exports.values():
        needless |= set(tables) - set(best_of(tables) if len(tables) > 1 else tables)
    return [location for location in locations if location not in needless]
