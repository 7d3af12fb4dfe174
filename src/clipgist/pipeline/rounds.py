"""Runs the unfinished files until none is left."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain

from clipgist.cpus import cores
from clipgist.encoders import networks
from clipgist.errors import AwaitingNodeError, ClipgistError, InterruptedRoundError
from clipgist.extraction.lanes import lane_count
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec
from clipgist.features.base import FAILED
from clipgist.inputs.sources import ListedFile
from clipgist.messages import plural
from clipgist.pipeline.address import named_cluster
from clipgist.pipeline.local_executor import needs_ray, run_local
from clipgist.pipeline.probe import Estimate
from clipgist.pipeline.resources import Capacity, plan_resources
from clipgist.pipeline.slow_run import SlowRunWarning
from clipgist.pipeline.stage_times import DECODING, ENCODING, KEYWORDS, WRITING, StageClock, Workers
from clipgist.pipeline.tasks import FileWork, plan_tasks, size_up
from clipgist.progress import Progress
from clipgist.settings.extract import ExtractSettings
from clipgist.settings.keywords import gpus_per_engine
from clipgist.store.commits import CommitSchedule
from clipgist.store.ledger import Ledger
from clipgist.video.process import decoder_pool

_FRUITLESS_ROUNDS = 3
# After this many failed requests in a row, the fault is the server's and not a clip's.
_FAILURES_IN_A_ROW = 64
_RECOUNT_SECONDS = 10

_Run = Callable[..., Generator[Clip | ChunkResult, None, None]]


class Rounds:
    """Runs a job in rounds. Each tries all that is missing, and another follows if workers were lost."""

    def __init__(
        self,
        settings: ExtractSettings,
        spec: ExtractionSpec,
        ledger: Ledger,
        files: Mapping[str, ListedFile],
        estimates: Mapping[str, Estimate],
        progress: Progress,
        clock: StageClock,
    ) -> None:
        self._settings = settings
        self._spec = spec
        self._failures = 0
        self._ledger = ledger
        self._files = files
        self._estimates = estimates
        self._progress = progress
        self._clock = clock
        self._schedule = CommitSchedule()

    def run(self) -> None:
        """Run rounds until every file is finished or has failed."""
        ledger = self._ledger
        fruitless = 0
        with self._workers() as (available, run):
            while ledger.unfinished:
                before = (ledger.new_clips, len(ledger.unfinished))
                stopped = None
                try:
                    # A file that gets its worker killed must not take the files behind it along.
                    self._round(available, run, grouped=not fruitless)
                except AwaitingNodeError as error:
                    self._progress.note(f"Still waiting: {error}. `ray status` shows what is pending.")
                    continue
                except InterruptedRoundError as error:
                    stopped = error
                finally:
                    with self._clock.timing(WRITING):
                        ledger.commit()
                fruitless = fruitless + 1 if (ledger.new_clips, len(ledger.unfinished)) == before else 0
                if fruitless == _FRUITLESS_ROUNDS:
                    self._give_up(stopped)
                if ledger.unfinished:
                    what = f"Ray stopped the work: {stopped}" if stopped else "Workers were lost"
                    self._progress.note(f"{what}; going on with {plural(len(ledger.unfinished), 'file')}.")

    @contextmanager
    def _workers(self) -> Iterator[tuple[Capacity, _Run]]:
        if not named_cluster(self._settings.address) and not needs_ray(self._work(), self._spec):
            yield Capacity(cores(), 0, cores()), run_local
            return
        self._progress.stage("Starting Ray")
        decoder_pool.close()
        from clipgist.pipeline import cluster
        from clipgist.pipeline.capacity import capacity
        from clipgist.pipeline.dataset import run_tasks

        with cluster.connect(self._settings.address):
            self._progress.stage("Finding what the cluster has")
            route = self._spec.route
            available = capacity(gpus_per_engine(route.vllm_options if route else ()))
            cluster.check_shared([self._files[file_id] for file_id in self._ledger.unfinished])
            resources = plan_resources(available, route)
            yield available, partial(run_tasks, resources=resources, note=self._progress.note)

    def _work(self) -> list[FileWork]:
        chunks = (self._ledger.chunk(one, self._files[one].location) for one in self._ledger.unfinished)
        return [size_up(chunk, self._estimates[chunk.file_id], self._spec) for chunk in chunks]

    def _give_up(self, stopped: Exception | None) -> None:
        if stopped:
            raise ClipgistError(
                f"Ray stopped the work {_FRUITLESS_ROUNDS} times running: {stopped}\n"
                "Finished work is kept: the same command goes on from here."
            )
        for file_id in list(self._ledger.unfinished):
            self._ledger.fail(
                file_id, f"its worker died {_FRUITLESS_ROUNDS} times running; it may need more memory"
            )
        self._ledger.commit()

    def _round(self, available: Capacity, run: _Run, *, grouped: bool) -> None:
        ledger = self._ledger
        spec = self._spec
        work = self._work()
        expected = Counter({file.chunk.file_id: len(file.clips) for file in work})
        tasks = plan_tasks(work, plan_resources(available).slots, grouped=grouped)
        chunks = [chunk for task in tasks for chunk in task]
        ledger.expect(chunks)
        self._count_workers(available, run, len(chunks))
        counted = time.monotonic()
        del work
        to_come = expected.total()
        slow_run = SlowRunWarning(spec, available, to_come, self._progress.note)
        self._progress.stage(f"Starting the workers for {plural(to_come, 'clip')}")
        with closing(run(tasks, spec, stall_seconds=self._settings.stall_seconds)) as results:
            for item in results:
                if available.elastic and time.monotonic() - counted > _RECOUNT_SECONDS:
                    self._count_workers(available, run, len(chunks))
                    counted = time.monotonic()
                self._clock.add_result(item.seconds)
                with self._clock.timing(WRITING):
                    ledger.receive(item)
                    if self._schedule.take_turn(ledger.uncommitted_bytes):
                        ledger.commit(wait=False)
                # The total was an estimate, and comes true as files finish.
                settled = min(expected[item.file_id], 1) if isinstance(item, Clip) else 0
                settled = settled if item.file_id in ledger.unfinished else expected[item.file_id]
                expected[item.file_id] -= settled
                to_come -= settled
                self._progress.clips(ledger.new_clips, ledger.new_clips + to_come)
                if isinstance(item, Clip):
                    slow_run.see(ledger.new_clips, to_come)
                    self._stop_if_failing(item)

    def _count_workers(self, available: Capacity, run: _Run, chunks: int) -> None:
        """Tell the clock how many workers each stage can use now."""
        if run is run_local:
            counts = dict.fromkeys((DECODING, ENCODING), lane_count(chunks, cores()))
            self._clock.set_workers(Workers(counts, networks.has_gpu))
            return
        from clipgist.pipeline.capacity import present_capacity

        route = self._spec.route
        resources = plan_resources(present_capacity(available) if available.elastic else available, route)
        counts = {
            DECODING: resources.slots,
            ENCODING: (resources.max_encoders or 1) * resources.encoder_threads,
        }
        if pool := resources.keyword_pool:
            counts[KEYWORDS] = (pool.most or 1) * self._spec.concurrency
        self._clock.set_workers(
            Workers(counts, lambda: available.gpus >= 1, bool(route and route.backend == "server"))
        )

    def _stop_if_failing(self, clip: Clip) -> None:
        asked = (clip.rows.get(table, ()) for table in self._spec.features_at("language_model"))
        for row in chain.from_iterable(asked):
            self._failures = self._failures + 1 if row["status"] == FAILED else 0
            if self._failures == _FAILURES_IN_A_ROW:
                raise ClipgistError(
                    f"{_FAILURES_IN_A_ROW} requests for keywords failed in a row. The last: {row['reason']}\n"
                    "Finished work is kept: the same command goes on from here."
                )
