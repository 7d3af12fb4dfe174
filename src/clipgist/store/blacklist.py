"""Keeps a store's latest blacklist in blacklist.parquet, so that it also applies to files added later."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from clipgist import storage
from clipgist.extraction.outcome import OK
from clipgist.inputs.identity import InputFile, resolve_blacklist
from clipgist.messages import abbreviate_list, plural
from clipgist.store.part_files import read_part, rows_of
from clipgist.store.reader import Store
from clipgist.store.writer import Writer
from clipgist.video.spans import FOREVER, SECOND, Span, clock, microseconds

BLACKLIST = "blacklist.parquet"
_SCHEMA = pa.schema({"video_id": pa.string(), "start_us": pa.int64(), "end_us": pa.int64()})
# People round the end of a video up.
_END_SLACK = 2 * SECOND
_SHOWN = 10


def mark_blacklisted(
    writer: Writer,
    known: Sequence[InputFile],
    files: Sequence[InputFile],
    given: Mapping[str, list[Span]] | None,
    note: Callable[[str], None],
) -> list[InputFile]:
    """Return this run's files with their blacklisted spans.

    Args:
        writer: The store's writer.
        known: The store's files.
        files: This run's files.
        given: A new blacklist, which replaces the spans of all of `files` and is stored. If it is None, the
            stored one applies.
        note: Shows a message to the user.
    """
    last = _read(writer.store)
    everything = list({file.file_id: file for file in (*known, *files)}.values())
    spans = resolve_blacklist(everything, last if given is None else given)
    if spans != last:
        rows = [
            {"video_id": video_id, "start_us": span.start, "end_us": span.end}
            for video_id, listed in spans.items()
            for span in listed
        ]
        writer.put_file(BLACKLIST, pa.Table.from_pylist(rows, _SCHEMA))
    if given is None:
        # An earlier blacklist holds for the videos that the last does not name, and so for their new cuts.
        earlier = [*(file for file in files if file.start is None), *known]
        spans = {file.video_id: list(file.blacklist) for file in earlier if file.blacklist} | spans
    elif unused := sorted(spans.keys() - {file.video_id for file in files}):
        note(
            f"The blacklist names {plural(len(unused), 'video')} that no source has: "
            f"{abbreviate_list(unused)}. It will hold for them if a later run does."
        )
    marked = ((file, tuple(spans.get(file.video_id, ()))) for file in files)
    return [file if file.blacklist == listed else replace(file, blacklist=listed) for file, listed in marked]


def describe_overruns(files: Sequence[InputFile], store: Store) -> Iterator[str]:
    """Yield a sentence for each span that reaches past the end of a video that was read in full."""
    if not any(file.blacklist for file in files):
        return
    durations = {
        row["file_id"]: microseconds(row["duration_s"])
        for row in store.video_rows(["file_id", "status", "duration_s"])
        if row["status"] == OK and row["duration_s"]
    }
    overruns = []
    for file in files:
        duration = durations.get(file.file_id)
        if duration and file.start is None:
            for span in file.blacklist:
                if span.start >= duration or duration + _END_SLACK < span.end < FOREVER:
                    overruns.append((file.video_id, span, duration))
    for video_id, span, duration in overruns[:_SHOWN]:
        end = "the end" if span.end == FOREVER else f"{span.end / SECOND:,g} s"
        is_outside = span.start >= duration
        effect = "leaves out nothing" if is_outside else "leaves out all the rest"
        text = (
            f"The blacklist's span of {video_id} from {span.start / SECOND:,g} s to {end} "
            f"{'lies' if is_outside else 'reaches'} past the video's end at {duration / SECOND:,.1f} s, "
            f"and {effect}."
        )
        time = span.start if is_outside else span.end
        if time % (60 * SECOND) == 0 and time // 60 <= duration:
            intended_s = time // 60 // SECOND
            text += (
                f" A spreadsheet reads {clock(intended_s)} as hours and minutes; "
                f"if that was meant, write {intended_s}."
            )
        yield text
    if len(overruns) > _SHOWN:
        yield f"{len(overruns) - _SHOWN:,} more of the blacklist's spans reach past their video's end."


def _read(store: Store) -> dict[str, list[Span]]:
    location = f"{store.location}/{BLACKLIST}"
    if not storage.stat(location):
        return {}
    spans = defaultdict(list)
    for row in rows_of(read_part(location)):
        spans[row["video_id"]].append(Span(row["start_us"], row["end_us"]))
    return dict(spans)
