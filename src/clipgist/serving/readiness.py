"""Tracks whether the service can answer: its models are warm, and each deployment has a replica."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from ray import serve

from clipgist.serving.calls import LOST_WORKER_ERRORS
from clipgist.serving.messages import ScoreRequest, Upload
from clipgist.serving.middleware import log
from clipgist.serving.refusals import ApiError

_STATUS_SECONDS = 2
# New requests are let wait for a replica that is being replaced, but only for this long.
_REPLACING_SECONDS = 15
# A grey picture of 2x2 pixels, as a YUV4MPEG stream.
_WARM_UP_VIDEO = b"YUV4MPEG2 W2 H2 F1:1 C420\nFRAME\n" + bytes([128] * 6)


class Readiness:
    """Knows why the service is not ready, if it is not. `score` is the path that requests take."""

    def __init__(
        self, models: Sequence[str], score: Callable[[Upload, ScoreRequest], Awaitable[object]]
    ) -> None:
        self.is_stopping = False
        self._models = models
        self._score = score
        self._warm_up_task: asyncio.Task[None] | None = None
        self._watch_task: asyncio.Task[None] | None = None
        self._seconds_down: dict[str, float] = {}
        self._patience: dict[asyncio.Timeout, float] = {}

    def start_warming(self) -> asyncio.Task[None]:
        """Have each model score a trial video, unless that is under way. We are not ready meanwhile."""
        self._watch_task = self._watch_task or asyncio.create_task(self._watch_replicas())
        if not self._warm_up_task or self._warm_up_task.done():
            self._warm_up_task = asyncio.create_task(self._score_with_each_model())
        return self._warm_up_task

    def check(self) -> None:
        """Raise ApiError if the service is stopping, is warming up, or has a deployment with no replica."""
        if self.is_stopping:
            raise ApiError("unavailable", "The service is stopping.")
        if max(self._seconds_down.values(), default=0) > _REPLACING_SECONDS:
            raise self._outage()
        if not (self._warm_up_task and self._warm_up_task.done()):
            raise ApiError("unavailable", "The models are still warming up.")

    @asynccontextmanager
    async def unless_down_for(self, seconds: float) -> AsyncIterator[None]:
        """End the block with ApiError once a deployment has had no replica for so long. Serve would wait."""
        try:
            async with asyncio.timeout(None) as limit:
                self._patience[limit] = seconds
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise self._outage() from None
        finally:
            del self._patience[limit]

    def note_running(self, seconds_down: dict[str, float]) -> None:
        """Take how long each deployment has had no running replica, and end what has waited too long."""
        self._seconds_down = seconds_down
        for limit, patience in self._patience.items():
            if max(seconds_down.values(), default=0) > patience and not limit.expired():
                limit.reschedule(0)

    def _outage(self) -> ApiError:
        deployment = max(self._seconds_down, key=self._seconds_down.__getitem__)
        return ApiError("unavailable", f"No {deployment} is running. The service's log says why.")

    async def _score_with_each_model(self) -> None:
        while True:
            try:
                with tempfile.TemporaryFile(buffering=0) as file:
                    file.write(_WARM_UP_VIDEO)
                    for model in self._models:
                        await self._try(Upload.of(file), model)
                return
            except Exception as error:
                log.warning("Not ready yet: %s", error)
                await asyncio.sleep(1)

    async def _try(self, upload: Upload, model: str) -> None:
        try:
            await self._score(upload, ScoreRequest("trial", model, "score"))
        except ApiError as error:
            # The warm-up video has no sound, which may be all that a model uses.
            if error.code != "unusable_video":
                raise

    async def _watch_replicas(self) -> None:
        """Follow how long each deployment has had no running replica."""
        name = serve.get_replica_context().app_name
        last_seen: dict[str, float] = {}
        while True:
            await asyncio.sleep(_STATUS_SECONDS)
            # Replicas go on working without Serve's controller, so its silence says nothing of them.
            with suppress(*LOST_WORKER_ERRORS, KeyError):
                deployments = (await asyncio.to_thread(serve.status)).applications[name].deployments
                now = time.monotonic()
                for deployment, status in deployments.items():
                    if status.replica_states.get("RUNNING") or deployment not in last_seen:
                        last_seen[deployment] = now
                self.note_running({deployment: now - seen for deployment, seen in last_seen.items()})
