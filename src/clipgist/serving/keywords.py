"""Defines the deployment that gets a clip's keywords before the encoder. Only some models need it."""

import asyncio
from collections.abc import Mapping
from typing import Any

from clipgist.extraction.encoding import LanguageModelPool, check_answered
from clipgist.models.model import Model
from clipgist.pipeline.failures import keep_to_given_gpus
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.messages import ClipRequest
from clipgist.serving.turns import Turns


class KeywordDeployment:
    """Runs the language model of each served model that has one."""

    def __init__(self, encoder: Any, models: Mapping[str, Model], threads: int) -> None:
        stay_on_loopback()
        keep_to_given_gpus()
        self._encoder = encoder
        self._pools = {name: LanguageModelPool(model.spec(), threads) for name, model in models.items()}
        self._turns = {name: Turns(model.spec().concurrency) for name, model in models.items()}
        for pool in self._pools.values():
            pool.wait_until_loaded()
        self._checking: asyncio.Task[None] | None = None

    async def check_health(self) -> None:
        """Replaces a dead engine meanwhile, which takes minutes. If that fails, Serve replaces us."""
        if self._checking and self._checking.done():
            self._checking.result()
            self._checking = None
        self._checking = self._checking or asyncio.create_task(asyncio.to_thread(self._check_engines))

    def _check_engines(self) -> None:
        for pool in self._pools.values():
            pool.check_health()

    async def __call__(self, request: ClipRequest) -> Any:
        """Get a clip's keywords, after those of cheaper videos, and pass it on to the encoder."""
        async with self._turns[request.model].take(request.cost):
            clip = await asyncio.wrap_future(self._pools[request.model].submit(request.clip))
        check_answered(clip)
        return await self._encoder.remote(request._replace(clip=clip))
