"""Which file is which, from one run to the next."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.inputs.manifest import Placement
from clipgist.inputs.sources import Found
from clipgist.video.spans import Span

# Ray unpacks a job's --working-dir into a folder whose name changes whenever any file in it does.
JOB_FOLDER = re.compile(r"^.*/runtime_resources/working_dir_files/[^/]+(/|$)")


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file as the store knows it."""

    file_id: str
    video_id: str
    source: str
    fingerprint: str | None
    start: int | None = None
    """When a ready-cut clip starts in its parent video."""
    blacklist: tuple[Span, ...] = ()
    """On the parent video's clock."""

    def own_blacklist(self) -> tuple[Span, ...]:
        """The blacklist on this file's clock."""
        return tuple(
            Span(span.start - (self.start or 0), span.end - (self.start or 0)) for span in self.blacklist
        )

    def has_same_rows(self, other: "InputFile") -> bool:
        return (self.fingerprint, self.video_id, self.start) == (
            other.fingerprint,
            other.video_id,
            other.start,
        )


def identify(found: Sequence[Found], known: Iterable[InputFile]) -> list[InputFile]:
    """Match files with those that the store knows, and name the new ones. The order is that of `found`."""
    by_source = {file.source: file for file in known}
    sources = [JOB_FOLDER.sub("", storage.printable(file.location)) for file in found]
    listed = set(sources)
    absent = {
        (os.path.basename(s), file.fingerprint): file for s, file in by_source.items() if s not in listed
    }
    matches = {}
    for file, source in zip(found, sources, strict=True):
        if source in by_source:
            matches[source] = by_source[source]
        elif (moved := absent.pop((os.path.basename(source), file.fingerprint), None)) and _is_gone(
            moved.source
        ):
            matches[source] = moved
    taken = {name for file in by_source.values() for name in (file.file_id, file.video_id)}
    given = {source: file.placement for file, source in zip(found, sources, strict=True) if file.placement}
    names = _name([source for source in sources if source not in matches], taken, given)
    files = []
    for file, source in zip(found, sources, strict=True):
        old = matches.get(source) or InputFile(names[source], names[source], source, None)
        video_id, start = file.placement or (old.video_id, old.start)
        # A file that is away for now keeps its fingerprint, and so its rows.
        fingerprint = file.fingerprint or old.fingerprint
        files.append(replace(old, source=source, fingerprint=fingerprint, video_id=video_id, start=start))
    _refuse_rivals([*by_source.values(), *files])
    return files


def apply_blacklist(
    files: Sequence[InputFile], blacklist: Mapping[str, list[Span]]
) -> tuple[list[InputFile], set[str]]:
    """The files with their spans, and the names in the blacklist that match none. A file's name matches too."""
    marked, unused = [], set(blacklist)
    for file in files:
        names = {file.video_id}
        if file.start is None:
            name = os.path.basename(file.source)
            names |= {name, os.path.splitext(name)[0]}
        unused -= names
        marked.append(
            replace(file, blacklist=tuple(sorted(s for name in names for s in blacklist.get(name, ()))))
        )
    return marked, unused


def _is_gone(source: str) -> bool:
    try:
        return storage.stat(source) is None
    except OSError:
        return True


def _refuse_rivals(files: Iterable[InputFile]) -> None:
    owners: dict[tuple[str, int | None], InputFile] = {}
    for file in {file.file_id: file for file in files}.values():
        if (owner := owners.setdefault((file.video_id, file.start), file)) is not file:
            raise UsageError(
                f"{owner.source} and {file.source} are both given as the same part of video {file.video_id!r}; "
                "give one another video_id or start_s, or use another store"
            )


def _candidates(source: str) -> Iterator[str]:
    """`a`, `a.mp4`, `folder/a`, `folder/a.mp4` and so on up the path, then with a number."""
    parts = [part for part in source.split("/") if part.strip(".")]
    for depth in range(1, len(parts) + 1):
        name = "/".join(parts[-depth:])
        yield os.path.splitext(name)[0]
        yield name
    for number in range(2, 1 << 32):
        yield f"{name}~{number}"


def _name(sources: Sequence[str], taken: set[str], given: Mapping[str, Placement]) -> dict[str, str]:
    """The shortest name that each file alone answers to."""
    parents = {placement.video_id for placement in given.values()}
    names, waiting = {}, {source: _candidates(source) for source in sources}
    while waiting:
        offers = {source: next(candidates) for source, candidates in waiting.items()}
        counts = Counter(offers.values())
        for source, name in offers.items():
            if (
                name not in taken
                and (source in given or name not in parents)
                and (counts[name] == 1 or "~" in name)
            ):
                names[source] = name
                taken.add(name)
                del waiting[source]
    return names
