"""Runs training as Ray tasks. One whose worker is lost restarts elsewhere, from its checkpoint."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from clipgist import storage
from clipgist.errors import ClipgistError, UsageError
from clipgist.inputs.identity import check_lasting
from clipgist.messages import plural
from clipgist.models import folder
from clipgist.models.card import ModelCard
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.models.settings import TrainSettings
from clipgist.pipeline import cluster
from clipgist.pipeline.capacity import capacity
from clipgist.pipeline.failures import check_given_gpu, describe_loss
from clipgist.progress import Progress
from clipgist.store.reader import open_store

_RETRIES = 10


def train_on_cluster(settings: TrainSettings, address: str | None, display: Progress) -> ModelCard:
    """Train one model in a Ray task, and return its card."""
    open_store(settings.store)
    folder.check_free(storage.absolute(settings.out), force=settings.force)
    [(_, outcome)] = run_trainings([settings], address, display)
    if isinstance(outcome, ClipgistError):
        raise outcome
    return outcome


def run_trainings(
    runs: Sequence[TrainSettings], address: str | None, display: Progress
) -> Iterator[tuple[TrainSettings, ModelCard | ClipgistError]]:
    """Yield each run and its outcome as it ends. A network gets a GPU if the cluster has or can add one."""
    with ExitStack() as stack:
        probe = _probe(storage.absolute(runs[0].out), stack)
        display.stage("Starting Ray")
        stack.enter_context(cluster.connect(address))
        room = capacity()
        here = ray.get_runtime_context().get_node_id()
        lines = Queue(
            actor_options={"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(here, False)}
        )
        stack.callback(lines.shutdown, force=True)
        cores = max(int(min(room.node_cpus, room.cpus // len(runs))), 1)
        tasks = {}
        for run in runs:
            # On a GPU node of unknown size, one CPU is all that is sure to fit.
            gpus = int(room.gpus >= 1 and MODEL_KINDS[run.kind].uses_torch)
            task = ray.remote(_train).options(
                num_cpus=min(1 if gpus else cores, room.node_cpus), num_gpus=gpus, max_retries=_RETRIES
            )
            prefix = f"{os.path.basename(run.out)}: " if len(runs) > 1 else ""
            tasks[task.remote(_absolute(run), cores, probe, lines, prefix)] = run
        stack.callback(lambda: [ray.cancel(task, force=True) for task in tasks])
        announced = 0
        while tasks:
            if announced != len(tasks):
                announced = len(tasks)
                display.stage(f"Waiting for {plural(announced, 'training task')}")
            done, _ = ray.wait(list(tasks), timeout=0.5)
            for line in lines.get_nowait_batch(lines.size()):
                display.note(line)
            for task in done:
                yield tasks.pop(task), _outcome(task)


class _Relayed(Progress):
    """Sends a display's lines to the driver."""

    def __init__(self, lines: Any, prefix: str) -> None:
        super().__init__(shown=False)
        self._lines = lines
        self._prefix = prefix

    def note(self, message: str) -> None:
        self._lines.put_nowait(self._prefix + message)


def _train(
    settings: TrainSettings, cores: int, probe: str | None, lines: Any, prefix: str
) -> ModelCard | ClipgistError:
    from clipgist.encoders.networks import use_threads
    from clipgist.models.training import train_with

    if probe and not os.path.exists(probe):
        return UsageError(
            f"the worker node {ray.util.get_node_ip_address()} cannot see {os.path.dirname(probe)}, where "
            "the model is to go. Use a shared mount, or s3:// or gs:// with credentials on each node"
        )
    if MODEL_KINDS[settings.kind].uses_torch:
        use_threads(cores)
    try:
        check_given_gpu()
        return train_with(settings, _Relayed(lines, prefix))
    except ClipgistError as error:
        return error


def _outcome(task: Any) -> ModelCard | ClipgistError:
    try:
        outcome: ModelCard | ClipgistError = ray.get(task)
    except ray.exceptions.RayError as error:
        problem = getattr(error, "cause", None) or describe_loss(error)
        return ClipgistError(f"training failed on its worker: {problem}")
    return outcome


def _absolute(settings: TrainSettings) -> TrainSettings:
    """Make the settings' paths absolute, since a worker has another working folder."""
    given = {name: getattr(settings, name) for name in ("store", "out", "blacklist", "cache")}
    given |= {"pretrained": settings.pretrained} if os.path.isdir(settings.pretrained or "") else {}
    return settings.model_copy(update={name: storage.absolute(path) for name, path in given.items() if path})


def _probe(out: str, stack: ExitStack) -> str | None:
    """Make a file near the model's folder, by which a worker can tell that it shares that disk."""
    check_lasting(out)
    if storage.is_remote(out):
        return None
    nearest = next(path for path in (Path(out), *Path(out).parents) if path.is_dir())
    return stack.enter_context(tempfile.NamedTemporaryFile(prefix=".clipgist-", dir=nearest)).name
