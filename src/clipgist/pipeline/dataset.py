"""Builds and runs the Ray Data plan: chunks, decode tasks, pools of actors, and the driver."""

import logging
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from clipgist.errors import AwaitingNodeError, ClipgistError, InterruptedRoundError
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec, VideoChunk
from clipgist.pipeline import ray_compat, stages
from clipgist.pipeline.failures import describe_loss, keep_logs
from clipgist.pipeline.resources import Resources
from clipgist.store.splicing import is_spliced
from clipgist.video.shrink import CROPPED

_IMAGE_BYTES = CROPPED * CROPPED * 3 * 2
_QUESTION_BYTES = 2 << 20
# Batches with a keywords actor at once. As one's clips end, the next one's take their places.
_KEYWORD_BATCHES = 4
# A GPU makes grids many times faster than one thread turns them into Parquet pages.
_PAGE_THREADS = 8
_MANY_INPUTS = 8
_BATCHES_A_LARGE_BLOCK = 4
# A language model may be downloaded and compiled before any block moves, so Ray waits this much longer.
_SLOW_START = 4


def run_tasks(
    tasks: Sequence[Sequence[VideoChunk]],
    spec: ExtractionSpec,
    *,
    resources: Resources,
    stall_seconds: float,
    note: Callable[[str], None],
) -> Generator[Clip | ChunkResult, None, None]:
    """Yield results as they come, in any order. Those of a lost worker do not come.

    Ray does not retry a decode task, as that would decode again the clips that it had already delivered.
    The caller plans another round from what is missing.
    """
    context = _context(spec, resources)
    clips_a_batch = spec.clips_a_batch(resources.batch_size)
    with _silence(), _reporting_losses(note), ray.data.DataContext.current(context):
        dataset = ray.data.from_blocks([stages.pack(task) for task in tasks]).map_batches(
            stages.decode,
            fn_kwargs={"spec": spec, "stall_seconds": stall_seconds},
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=resources.max_decoders),
            num_cpus=resources.decoder_cpus,
            max_retries=0,
        )
        if spec.features_at("encoder"):
            dataset = dataset.map_batches(
                stages.EncodeStage,
                fn_constructor_args=(spec, resources.encoder_threads),
                batch_size=clips_a_batch if resources.encoder_gpus else None,
                num_cpus=resources.encoder_cpus,
                num_gpus=resources.encoder_gpus,
                **_pool(resources.max_encoders, _encoder_calls(spec, resources)),
            )
        if keyword_pool := resources.keyword_pool:
            dataset = dataset.map_batches(
                stages.KeywordStage,
                fn_constructor_args=(spec, keyword_pool.threads),
                batch_size=spec.concurrency,
                num_cpus=keyword_pool.cpus,
                num_gpus=keyword_pool.gpus,
                **_pool(keyword_pool.most, min(spec.concurrency, _KEYWORD_BATCHES)),
            )
        try:
            for block in ray_compat.iter_blocks(dataset):
                for item in stages.unpack(block):
                    if isinstance(item, stages.Fault):
                        raise ClipgistError(item.message)
                    if isinstance(item, stages.Notice):
                        note(item.message)
                    else:
                        yield item
        except ray.exceptions.RayError as error:
            raise InterruptedRoundError(describe_loss(error)) from error
        except ExecutionTimeoutError as error:
            raise _standstill(resources, context.execution_no_progress_timeout_s) from error


def _standstill(resources: Resources, seconds: float) -> InterruptedRoundError:
    """Explains why no block has moved for so long."""
    present = ray.cluster_resources()
    gpus = max(resources.encoder_gpus, resources.keyword_pool.gpus if resources.keyword_pool else 0)
    for kind, needed in (("CPU", resources.decoder_cpus), ("GPU", gpus)):
        if present.get(kind, 0) < needed:
            return AwaitingNodeError(
                f"the cluster has had no node with a {kind} for {seconds / 60:.3g} minutes"
            )
    return InterruptedRoundError(
        f"no clip was finished in {seconds / 60:.3g} minutes. Other jobs may hold the cluster's CPUs or "
        f"GPUs, as `ray status` would show. Ray's logs are in {keep_logs()}"
    )


def _encoder_calls(spec: ExtractionSpec, resources: Resources) -> int:
    """Return how many batches an encoder actor works on at once."""
    makes_pages = any(map(is_spliced, spec.features_at("encoder").values()))
    return _PAGE_THREADS if makes_pages and resources.encoder_gpus else resources.encoder_threads


def _batches_a_block(spec: ExtractionSpec, resources: Resources) -> int:
    """Return how many batches of images go into a block.

    Each block costs the driver some milliseconds. Where a few clips fill a batch, that would hold GPUs back.
    """
    is_fast = resources.encoder_gpus > 0 and not spec.route
    return _BATCHES_A_LARGE_BLOCK if is_fast and spec.inputs_a_clip("encoder") >= _MANY_INPUTS else 1


def _pool(most: int | None, calls: int) -> dict[str, Any]:
    strategy = ray.data.ActorPoolStrategy(
        min_size=1,
        max_size=most,
        max_concurrent_calls_per_actor=calls,
        max_tasks_in_flight_per_actor=2 * calls,
        enable_true_multi_threading=True,
    )
    # The pool replaces a dead actor.
    return {"compute": strategy, "batch_format": "pyarrow", "max_restarts": 0}


def _context(spec: ExtractionSpec, resources: Resources) -> ray.data.DataContext:
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_errored_blocks = -1
    context.max_consecutive_actor_init_deaths = 10
    if spec.route and spec.route.backend != "server" and context.execution_no_progress_timeout_s > 0:
        context.execution_no_progress_timeout_s *= _SLOW_START
    # A block is about one batch of images, so that results flow while a long task runs.
    batch_bytes = round((resources.batch_size - 0.5) * _IMAGE_BYTES)
    context.target_max_block_size = batch_bytes * _batches_a_block(spec, resources)
    context.target_min_block_size = 1
    if resources.max_decoders:
        # Ray would otherwise let decoders run gigabytes ahead of a slower encoder.
        buffered = max(resources.max_decoders, 4) * 16 * batch_bytes
        if keyword_pool := resources.keyword_pool:
            buffered += (keyword_pool.most or 1) * 2 * _KEYWORD_BATCHES * spec.concurrency * _QUESTION_BYTES
        limits = ray.data.ExecutionResources.for_limits(object_store_memory=buffered)
        context.execution_options.resource_limits = limits
    return context


class _LossReporter(logging.Handler):
    """Shows each distinct cause of a lost worker, which Ray Data only logs before it goes on."""

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._note = note
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, ray.exceptions.RayError) and (cause := describe_loss(error)) not in self._shown:
            self._shown.add(cause)
            self._note(f"A worker was lost: {cause}.")


@contextmanager
def _reporting_losses(note: Callable[[str], None]) -> Iterator[None]:
    logger = logging.getLogger("ray.data")
    logger.addHandler(reporter := _LossReporter(note))
    try:
        yield
    finally:
        logger.removeHandler(reporter)


@contextmanager
def _silence() -> Iterator[None]:
    """Keep Ray Data's messages off the terminal. They still reach its log files."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.data", "ray.data.exceptions")]
    consoles = {
        h: h.level for logger in loggers for h in logger.handlers if isinstance(h, logging.StreamHandler)
    }
    for handler in consoles:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            warnings.filterwarnings("ignore", message="`ray_remote_args` is deprecated")
            yield
    finally:
        for handler, level in consoles.items():
            handler.setLevel(level)
