"""Measures the CPU time that Ray's scheduling takes in the driver, for the benchmark `scale`.

The real Ray Data plan runs on a cluster that claims a GPU. Its stages do no work, but pass on as many bytes
as the real ones, since those decide how many blocks there are.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pyarrow as pa

from clipgist.cpus import cores
from clipgist.extraction.spec import Clip, ExtractionSpec, VideoChunk
from clipgist.pipeline import cluster, dataset, stages
from clipgist.pipeline.resources import Capacity, plan_resources
from clipgist.video.spans import Span
from tools.processes import Cluster

_PICTURES = 16_000


@contextmanager
def cluster_with_a_gpu() -> Iterator[None]:
    with (
        Cluster("--num-gpus=1", "--object-store-memory=2000000000") as head,
        patch.dict(os.environ, head.env),
        cluster.connect(head.address),
    ):
        yield


def scheduling_seconds(spec: ExtractionSpec, picture_bytes: int, row_bytes: int) -> float:
    """Return the driver's CPU time for each clip, in the middle of a run. `row_bytes` are a whole clip's."""
    pictures = spec.inputs_a_clip("encoder")
    clips = round(_PICTURES / pictures / cores())

    def decode(_: pa.Table, **__: object) -> Iterator[pa.Table]:
        clip = Clip("", 0, Span(0, 1), 1, None, pictures={"": bytes(round(pictures * picture_bytes))})
        block = stages.pack([clip])
        return (block for _ in range(clips))

    class Encode:
        def __init__(self, *_: object) -> None:
            self._shrink = partial(replace, pictures={"": bytes(row_bytes)})

        def __call__(self, block: pa.Table) -> pa.Table:
            return stages.pack(map(self._shrink, stages.unpack(block)))

    tasks = [[VideoChunk("", "")]] * cores()
    resources = plan_resources(Capacity(cores(), 1, cores()))
    with patch.multiple(stages, decode=decode, EncodeStage=Encode):
        results = dataset.run_tasks(tasks, spec, resources=resources, stall_seconds=60, note=print)
        times = [time.process_time() for _ in results]
    middle = times[len(times) // 5 :]
    return (middle[-1] - middle[0]) / (len(middle) - 1)
