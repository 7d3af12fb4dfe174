"""Feeds the real driver made-up results, as if workers had decoded and encoded a corpus."""

from collections.abc import Callable, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from unittest.mock import patch

import numpy as np

from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.features.base import Feature, Row, row_size, steps_of
from clipgist.inputs.identity import InputFile
from clipgist.inputs.sources import ListedFile
from clipgist.pipeline import rounds
from clipgist.pipeline.probe import Estimate
from clipgist.pipeline.stage_times import StageClock
from clipgist.progress import Progress
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import card_for
from clipgist.store.commits import CommitSchedule
from clipgist.store.ledger import Ledger
from clipgist.store.splicing import encode_pages, is_spliced
from clipgist.store.variants import name_variants
from clipgist.store.writer import open_writer
from clipgist.video.flags import Flags
from clipgist.video.reader import VideoMetadata
from clipgist.video.spans import SECOND

Results = Iterator[Clip | ChunkResult]

_METADATA = VideoMetadata("h264", 640, 360, 30, None, indexed=True, splittable=True)
# This share of the values is zero in the grids of real footage, which decides how well they compress.
_ZEROS = 0.8
# The pool is too large for the compressor to find the repeats.
_POOL_BYTES = 8 << 20
_FINGERPRINT_BYTES = 44 * 36


class MadeUpRun:
    """Stands for a run over videos of the given numbers of clips, whose results come at a steady rate."""

    def __init__(self, feature: Feature, clips: list[int], *, rate: float, windows: str = "full") -> None:
        self._feature = feature
        self._settings = ExtractSettings(sources="-", out="-", windows=windows)
        self._durations = {f"video{number}": (5 * count + 5) * SECOND for number, count in enumerate(clips)}
        self._rate = rate
        self._seconds = 0.0
        self._random = np.random.default_rng(0)
        size = row_size(feature)
        self._vectors = list(self._random.standard_normal((_POOL_BYTES // 4 // size, size), np.float32))
        if is_spliced(feature):
            field = feature.schema().field("features")
            grids = (vector * (self._random.random(size) > _ZEROS) for vector in self._vectors)
            self._vectors = [encode_pages(np.abs(grid), field) for grid in grids]
        self._taken = 0

    @property
    def spec(self) -> ExtractionSpec:
        """What its pass makes of each clip."""
        return ExtractionSpec.of(self._settings, {self._feature.kind: self._feature})

    def write(self, store: Path, carry: Callable[[Results], Results] = iter) -> None:
        """Do what the store lacks. `carry` takes the results from the workers to the driver."""
        files = [InputFile(name, name, name, "1-1") for name in self._durations]
        listed = {name: ListedFile(name, "1-1") for name in self._durations}
        estimates = {name: Estimate(_METADATA, duration) for name, duration in self._durations.items()}

        def run_local(tasks: list[list[VideoChunk]], spec: ExtractionSpec, **_: float) -> Results:
            side_by_side = zip_longest(*(self._results(chunk, spec) for chunk in chain(*tasks)))
            yield from carry(filter(None, chain.from_iterable(side_by_side)))

        stand_ins = {
            "run_local": run_local,
            "needs_ray": lambda *_: False,
            "CommitSchedule": lambda: CommitSchedule(lambda: self._seconds),
        }
        with (
            patch.multiple(rounds, **stand_ins),
            open_writer(str(store), card_for(self._settings), print) as writer,
        ):
            features = name_variants(writer, {self._feature.kind: self._feature}, print)
            spec = ExtractionSpec.of(self._settings, features)
            ledger = Ledger(writer, spec, writer.store.inputs(), files)
            progress = Progress(shown=False)
            rounds.Rounds(self._settings, spec, ledger, listed, estimates, progress, StageClock()).run()

    def _results(self, chunk: VideoChunk, spec: ExtractionSpec) -> Results:
        duration = self._durations[chunk.file_id]
        numbers = range(len(spec.grid.indices(duration)))[chunk.first : chunk.stop]
        steps_sent = 0
        for number in numbers:
            span = spec.grid.span(number)
            if steps := steps_of(self._feature):
                new_steps = range(max(steps_sent, steps.within(span).start), steps.within(span).stop)
                steps_sent = new_steps.stop
                rows: list[Row] = [
                    {"step": step, "time_s": step * steps.length / SECOND} for step in new_steps
                ]
            elif self._feature.stored_grid:
                rows = [{"position": position, "time_s": 5.0 * number} for position in range(15)]
            else:
                rows = [{"window": window, "frame_count": 300} for window in self._settings.windows]
            self._seconds += 1 / self._rate
            tables = {self._feature.kind: [row | {"features": self._next_vector()} for row in rows]}
            fingerprint = self._random.bytes(_FINGERPRINT_BYTES)
            yield Clip(chunk.file_id, number, span, 300, Flags(False, False, False), fingerprint, rows=tables)
        yield ChunkResult(chunk.file_id, len(numbers), _METADATA, duration)

    def _next_vector(self) -> object:
        self._taken += 1
        return self._vectors[self._taken % len(self._vectors)]
