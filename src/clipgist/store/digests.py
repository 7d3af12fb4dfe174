"""Caches files' SHA-256 digests in digests.parquet, so that an untouched file is not read again."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pyarrow as pa

from clipgist import storage
from clipgist.inputs.content import stamp_of
from clipgist.inputs.identity import source_of
from clipgist.inputs.sources import ListedFile
from clipgist.messages import plural
from clipgist.store.part_files import read_part
from clipgist.store.writer import Writer

DIGESTS = "digests.parquet"
_SCHEMA = pa.schema(dict.fromkeys(("source", "stamp", "digest"), pa.string()))
_SAVE_SECONDS = 60

DigestEach = Callable[[Sequence[ListedFile]], Iterable[tuple[ListedFile, str | None]]]


def with_digests(
    writer: Writer, found: Sequence[ListedFile], digest_each: DigestEach, stage: Callable[[str], None]
) -> list[ListedFile]:
    """Return the files with their digests, reading only those that are new or were written to.

    An empty file gets none. It is a placeholder or the start of a copy, and no reason to delete any rows.

    Args:
        writer: The store's writer.
        found: This run's files.
        digest_each: Hashes files, here or on a cluster, and yields them in any order.
        stage: Shows the progress to the user.
    """
    location = f"{writer.store.location}/{DIGESTS}"
    table = read_part(location) if storage.stat(location) else _SCHEMA.empty_table()
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    cached = {source: (stamp, digest) for source, stamp, digest in rows}
    # Taken before the reading, so that a write during it shows in the next run.
    stamps = {file.location: stamp_of(file) for file in found}
    digests: dict[str, str] = {}
    for file in found:
        entry = cached.get(source_of(file))
        if entry and entry[0] == stamps[file.location]:
            digests[file.location] = entry[1]
    unread = [file for file in found if file.size and stamps[file.location] and file.location not in digests]

    def save() -> None:
        columns = [list(cached), *map(list, zip(*cached.values(), strict=True))]
        writer.put_file(DIGESTS, pa.table(columns, schema=_SCHEMA))

    saved_at = time.monotonic()
    has_unsaved = False
    for done, (file, digest) in enumerate(digest_each(unread) if unread else (), 1):
        stage(f"Read {done:,} of {plural(len(unread), 'new or touched file')}")
        if digest:
            digests[file.location] = digest
            cached[source_of(file)] = (stamps[file.location], digest)
            has_unsaved = True
        if has_unsaved and (done == len(unread) or time.monotonic() - saved_at > _SAVE_SECONDS):
            save()
            saved_at = time.monotonic()
            has_unsaved = False
    return [replace(file, digest=digests.get(file.location)) for file in found]
