"""Keeps a run's account of each file: what is stored, what has arrived, and when a file is finished."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clipgist.extraction.outcome import FAILED, OK, PARTIAL
from clipgist.extraction.spec import CLIPS, IMAGES, ChunkResult, Clip, ExtractionSpec, Output, VideoChunk
from clipgist.features.registry import kind_of
from clipgist.inputs.identity import InputFile
from clipgist.messages import plural
from clipgist.store.changes import apply_changes
from clipgist.store.rows import clip_rows, video_row
from clipgist.store.schemas import VIDEOS
from clipgist.store.status import Problem
from clipgist.store.writer import Writer
from clipgist.video.spans import microseconds


class _Verdict(NamedTuple):
    """What `videos/` says of a file."""

    status: str
    reason: str | None
    duration_s: float | None
    lost_clips: Sequence[int]


@dataclass(slots=True)
class _Arrivals:
    ends: list[ChunkResult] = field(default_factory=list)
    clips: int = 0


class Ledger:
    """Takes results in any order, and commits each row once."""

    def __init__(
        self,
        writer: Writer,
        spec: ExtractionSpec,
        known: Sequence[InputFile],
        files: Sequence[InputFile],
        sounds: Mapping[str, str] = {},
    ) -> None:
        """Drop the stored rows that are out of date or must be tried again, and find what is left to do.

        `known` are the store's files, and `files` this run's. `sounds` are separate sound files, by id.
        """
        self._sounds = sounds
        self._writer = writer
        self._spec = spec
        self._files = {file.file_id: file for file in files}
        self._replaced: set[str] = set()
        self._chunks: Counter[str] = Counter()
        self._arrivals: dict[str, _Arrivals] = {}
        self._unanswered: defaultdict[str, dict[int, tuple[str, str]]] = defaultdict(dict)
        self.new_clips = 0
        self.changes = apply_changes(writer, spec.grid, known, files)
        for name in spec.features_at():
            writer.drop_unanswered(name, self._files)
        self._stored = writer.store.stored(images=bool(spec.parts(IMAGES)))
        self._verdicts = {
            row.pop("file_id"): _Verdict(**row)
            for row in writer.store.video_rows(["file_id", *_Verdict._fields])
        }
        self.unfinished = dict.fromkeys(file_id for file_id in self._files if self._lacks(file_id, spec))

    @property
    def uncommitted_bytes(self) -> int:
        """Roughly how large the parts of the next commit are."""
        return self._writer.uncommitted_bytes

    def needed(self) -> ExtractionSpec:
        """Return the spec, less what no unfinished file lacks. A row in `clips` is always needed."""

        def is_needed(output: Output) -> bool:
            alone = replace(self._spec, outputs=(output,))
            return output.table == CLIPS or any(self._lacks(file_id, alone) for file_id in self.unfinished)

        return replace(self._spec, outputs=tuple(filter(is_needed, self._spec.outputs)))

    def chunk(self, file_id: str, location: str) -> VideoChunk:
        """Return a whole file as a chunk that knows what is stored."""
        blacklist = self._files[file_id].blacklist_in_file()
        stored = dict(self._stored.get(file_id, {}))
        return VideoChunk(
            file_id, location, blacklist=blacklist, stored=stored, sound=self._sounds.get(file_id)
        )

    def expect(self, chunks: Sequence[VideoChunk]) -> None:
        """Begin a round. A file is finished when its chunks have ended and all their clips are here."""
        self._chunks = Counter(chunk.file_id for chunk in chunks)
        self._arrivals = {}

    def receive(self, item: Clip | ChunkResult) -> None:
        """Take an encoded clip, or the result of a chunk."""
        arrivals = self._arrivals.setdefault(item.file_id, _Arrivals())
        if isinstance(item, Clip):
            arrivals.clips += 1
            self._add(item)
        else:
            arrivals.ends.append(item)
        ends = arrivals.ends
        if len(ends) == self._chunks[item.file_id] and arrivals.clips == sum(end.clip_count for end in ends):
            del self._arrivals[item.file_id]
            self._finish(item.file_id, ends)

    def fail(self, file_id: str, reason: str) -> None:
        """Record that a file cannot be read."""
        self._finish(file_id, [ChunkResult(file_id, error=reason)])

    def commit(self, *, wait: bool = True) -> None:
        """Publish the rows that have arrived since the last commit. Without `wait`, in the background."""
        if self._replaced:
            self._writer.wait()
            self._writer.drop_videos(self._replaced)
            self._replaced = set()
        self._writer.commit(wait=wait)

    def problems(self) -> list[Problem]:
        """Return this run's files that are partial or failed."""
        problems = []
        for file_id, file in self._files.items():
            if (verdict := self._verdicts.get(file_id)) and verdict.status != OK:
                problems.append(Problem(file.source, verdict.status, verdict.reason or ""))
            elif clips := self._unanswered.get(file_id):
                kind, cause = clips[min(clips)]
                reason = f"{plural(len(clips), 'clip')} got no {kind}, and the next run asks again: {cause}"
                problems.append(Problem(file.source, PARTIAL, reason))
        return problems

    def stored_clips(self) -> int:
        """Count the stored clips of this run's files."""
        return sum(self._stored.get(file_id, {}).get(Output(CLIPS), 0).bit_count() for file_id in self._files)

    def files_without_clips(self) -> int:
        """Count the files that were read in full and gave no clip."""
        read = (file_id for file_id in self._files if self._verdicts[file_id].status == OK)
        return sum(not self._stored.get(file_id) for file_id in read)

    def _lacks(self, file_id: str, spec: ExtractionSpec) -> bool:
        verdict = self._verdicts.get(file_id)
        if verdict is None or verdict.status == FAILED:
            return True
        to_do = self.chunk(file_id, "").missing(spec, microseconds(verdict.duration_s or 0))
        return not set(to_do) <= set(verdict.lost_clips)

    def _add(self, clip: Clip) -> None:
        stored = self._stored[clip.file_id]

        def is_new(output: Output, number: int) -> bool:
            before = stored.get(output, 0)
            stored[output] = before | 1 << number
            return stored[output] != before

        for window, png in clip.pictures.items():
            self._writer.put_image(clip.file_id, clip.number, window, png)
            is_new(Output(IMAGES, window), clip.number)
        for (output, number), rows in clip_rows(self._files[clip.file_id], clip, self._spec.features).items():
            if is_new(output, number):
                self._writer.add(output.table, rows)
                if reason := rows[0].get("reason"):
                    self._unanswered[clip.file_id][clip.number] = (kind_of(output.table), reason)
        self.new_clips += 1

    def _finish(self, file_id: str, ends: Sequence[ChunkResult]) -> None:
        row = video_row(self._files[file_id], ends, self._spec.grid)
        verdict = _Verdict(*(row[name] for name in _Verdict._fields))
        old = self._verdicts.get(file_id)
        del self.unfinished[file_id]
        if verdict != old:
            if old:
                self._replaced.add(file_id)
            self._verdicts[file_id] = verdict
            self._writer.add(VIDEOS, [row])
