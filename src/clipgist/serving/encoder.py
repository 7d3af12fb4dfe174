"""Defines the deployment that holds the networks, and batches the clips of all requests."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from ray import serve

from clipgist.encoders import networks
from clipgist.extraction.encoding import encode_clips, load_encoders
from clipgist.extraction.spec import Clip
from clipgist.models import builtin
from clipgist.models.model import Model
from clipgist.pipeline.failures import keep_to_given_gpus
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.messages import ClipRequest
from clipgist.serving.turns import Turns
from clipgist.video.stills import Pixels


class Encoder:
    """Encodes clips, and has each one's model shrink the result to what it needs of it."""

    def __init__(self, models: Mapping[str, Model], batch_size: int, threads: int) -> None:
        stay_on_loopback()
        keep_to_given_gpus()
        self._models = models
        self._on_gpu = networks.has_gpu()
        self._threads = threads
        # On a CPU, a batch would make a short video wait for seconds, and saves little. Its clips get
        # threads of their own, beside those that were at work when they came.
        batch_size = batch_size if self._on_gpu else 1
        lanes = threads if self._on_gpu else 2 * threads
        self._turns = Turns(2 * batch_size if self._on_gpu else threads)
        self._pool = ThreadPoolExecutor(lanes, initializer=networks.use_threads, initargs=(1,))
        self._wide_pool = ThreadPoolExecutor(1, initializer=networks.use_threads, initargs=(threads,))
        for model in models.values():
            load_encoders(spec := model.spec(), "encoder")
            model.scorer.load()
            for feature in spec.features_at("encoder").values():
                for pool in (self._wide_pool, self._pool):
                    pool.submit(feature.warm_up).result()
        # With no wait, a batch is whatever came while the last was running, and a lone clip starts at once.
        batching = serve.batch(
            max_batch_size=batch_size, batch_wait_timeout_s=0, max_concurrent_batches=lanes
        )

        async def encode(requests: list[ClipRequest]) -> list[Clip]:
            return await asyncio.wrap_future(self._pool.submit(self._encode, requests))

        self._batched = batching(encode)

    async def __call__(self, request: ClipRequest) -> Clip:
        """Encode a clip, after those of cheaper videos."""
        async with self._turns.take(request.cost):
            if request.is_alone and self._threads > 1 and len(self._turns) == 1:
                [alone] = await asyncio.wrap_future(self._wide_pool.submit(self._encode, [request]))
                return alone
            encoded: Clip = await self._batched(request)
        return encoded

    async def gaze(self, images: Pixels, cost: float) -> NDArray[np.float32]:
        """Predict where people look, for a reel that is cropped. The encoder is loaded if no model has it."""
        async with self._turns.take(cost):
            return await asyncio.wrap_future(self._pool.submit(builtin.gaze_of, images))

    def check_health(self) -> None:
        """Fail after a CUDA error. That lasts as long as its process, so Serve must replace this one."""
        if self._on_gpu:
            import torch

            torch.cuda.synchronize()

    def _encode(self, requests: list[ClipRequest]) -> list[Clip]:
        clips = encode_clips([request.clip for request in requests])
        return [
            self._models[request.model].reduce_clip(clip, request.options)
            for request, clip in zip(requests, clips, strict=True)
        ]
