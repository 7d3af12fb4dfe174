"""Which file is which, from one run to the next."""

import os
import re
import zlib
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
_SAMPLE_BYTES = 1 << 14


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file as the store knows it."""

    file_id: str
    video_id: str
    source: str
    fingerprint: str | None
    sample: str | None = None
    """The size and a checksum of the middle, by which a moved file is known again."""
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


def check_lasting(out: str) -> None:
    if JOB_FOLDER.match(out):
        raise UsageError(
            f"--out {out} is inside the job's temporary copy of --working-dir, which Ray deletes. "
            "Give an absolute path, or an s3:// or gs:// prefix"
        )


def identify(found: Sequence[Found], known: Iterable[InputFile]) -> list[InputFile]:
    """Match files with those that the store knows, and name the new ones. The order is that of `found`."""
    by_source = {file.source: file for file in known}
    listed = {JOB_FOLDER.sub("", storage.printable(file.location)): file for file in found}
    matches = {source: by_source[source] for source in listed if source in by_source}
    unseen = [
        source
        for source, file in listed.items()
        if file.fingerprint and (source not in matches or matches[source].fingerprint != file.fingerprint)
    ]
    samples = dict(
        zip(unseen, storage.for_each(sample_of, [listed[s].location for s in unseen]), strict=True)
    )
    absent = [file for source, file in by_source.items() if source not in listed]
    matches |= _successors({s: listed[s] for s in unseen if s not in matches}, samples, absent)
    taken = {name for file in by_source.values() for name in (file.file_id, file.video_id)}
    given = {source: file.placement for source, file in listed.items() if file.placement}
    names = _name([source for source in listed if source not in matches], taken, given)
    files = []
    for source, file in listed.items():
        old = matches.get(source) or InputFile(names[source], names[source], source, None)
        video_id, start = file.placement or (old.video_id, old.start)
        # A file that is away for now keeps its fingerprint, and so its rows.
        fingerprint, sample = file.fingerprint or old.fingerprint, samples.get(source, old.sample)
        files.append(InputFile(old.file_id, video_id, source, fingerprint, sample, start, old.blacklist))
    _refuse_rivals([*by_source.values(), *files])
    return files


def apply_blacklist(
    files: Sequence[InputFile], blacklist: Mapping[str, list[Span]]
) -> tuple[list[InputFile], set[str]]:
    """The files with their spans, and the names that match none. A file's name will do for its video_id."""
    marked, unused, ids = [], set(blacklist), {file.video_id for file in files}
    for file in files:
        name = os.path.basename(file.source)
        names = {file.video_id} | ({name, os.path.splitext(name)[0]} - ids if file.start is None else set())
        unused -= names
        spans = sorted(span for name in names for span in blacklist.get(name, ()))
        marked.append(replace(file, blacklist=tuple(spans)))
    return marked, unused


def sample_of(location: str) -> str | None:
    try:
        with storage.open_file(location, range_bytes=_SAMPLE_BYTES) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(size // 2)
            return f"{size}-{zlib.crc32(file.read(_SAMPLE_BYTES)):08x}"
    except OSError:
        return None  # The pass reports why.


def _successors(
    new: Mapping[str, Found], samples: Mapping[str, str | None], absent: Sequence[InputFile]
) -> dict[str, InputFile]:
    """The known file that a new one stands for: the one in its place in a video, or itself, moved."""
    by_place = {Placement(f.video_id, f.start): f for f in sorted(absent, key=lambda f: bool(f.fingerprint))}
    by_content = {(os.path.basename(file.source), file.sample): file for file in absent if file.sample}
    matches, claimed = {}, set()
    for source, file in new.items():
        sample = samples[source] or ""
        old = (
            by_place.get(file.placement)
            if file.placement
            else by_content.get((os.path.basename(source), sample))
        )
        if old is None or old.file_id in claimed:
            continue
        if (file.placement and old.sample == sample) or _is_gone(old.source):
            matches[source] = old
            claimed.add(old.file_id)
    return matches


def _is_gone(source: str) -> bool:
    try:
        return storage.stat(source) is None
    except OSError:
        return True


def _refuse_rivals(files: Iterable[InputFile]) -> None:
    owners: dict[tuple[str, int | None], InputFile] = {}
    for file in {file.file_id: file for file in files}.values():
        if file.fingerprint and (owner := owners.setdefault((file.video_id, file.start), file)) is not file:
            raise UsageError(
                f"{owner.source} and {file.source} are both the same part of video {file.video_id!r}; "
                "give one another video_id or start_s, or remove the old file so that the new one replaces it"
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
