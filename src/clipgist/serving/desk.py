"""Taking uploads in: admission, the time limit, and a second try where a worker was lost."""

import asyncio
import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException
from starlette.requests import ClientDisconnect, Request

from clipgist.errors import cause
from clipgist.models.model import Model
from clipgist.serving.jobs import Answer, ElsewhereError, Job, Output, Upload
from clipgist.serving.refusals import RefusalError
from clipgist.serving.uploads import receive_video
from clipgist.serving.watch import Watch
from clipgist.settings.serve import ServiceSettings

_LOST = (RayActorError, RayServeException)
_TRIES = 3
# A grey picture of 2x2 pixels, as a YUV4MPEG stream.
_TRIAL = b"YUV4MPEG2 W2 H2 F1:1 C420\nFRAME\n" + bytes([128] * 6)


class Desk:
    def __init__(self, decoder: Any, models: Mapping[str, Model], settings: ServiceSettings) -> None:
        self.models, self.settings, self.is_ready = models, settings, False
        self.default_model, self.watch = next(iter(models)), Watch()
        self._decoder, self._uploads = decoder, 0
        self.watch.uploads.set_function(lambda: self._uploads)

    async def warm_up(self) -> None:
        """The service is ready once every model has scored a video, by the path that requests take."""
        while not self.is_ready:
            try:
                with tempfile.TemporaryFile(buffering=0) as file:
                    file.write(_TRIAL)
                    for model in self.models:
                        await self._run(Job(Upload.of(file), "trial", model, "score"))
                self.is_ready = True
            except (RefusalError, RayError, OSError) as error:
                logging.getLogger("ray.serve").warning("Not ready yet: %s", error)
                await asyncio.sleep(1)

    def check_ready(self) -> None:
        if not self.is_ready:
            raise RefusalError("unavailable", "The models are still warming up.")

    async def handle(self, request: Request, model: str | None, output: Output) -> Answer:
        if (model := model or self.default_model) not in self.models:
            raise RefusalError(
                "unknown_model", f"There is no model {model!r}; there are: {', '.join(self.models)}."
            )
        self.check_ready()
        if self._uploads >= self.settings.max_uploads:
            raise RefusalError("busy", f"{self._uploads} uploads are in flight already. Try again shortly.")
        self._uploads += 1
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                with tempfile.TemporaryFile() as file:
                    name = await receive_video(request, file, self.settings)
                    answer = await self._run(Job(Upload.of(file), name, model, output))
        except TimeoutError:
            limit = self.settings.timeout_seconds
            raise RefusalError("timeout", f"The request took longer than the limit of {limit:g} s.") from None
        except ClientDisconnect:
            raise asyncio.CancelledError from None
        except OSError as error:
            raise RefusalError("unavailable", f"The upload could not be kept: {cause(error)}.") from error
        finally:
            self._uploads -= 1
        self.watch.footage.labels(model).inc(answer.footage_seconds)
        return answer

    async def _run(self, job: Job) -> Answer:
        for _ in range(_TRIES):
            response = self._decoder.remote(job)
            try:
                outcome = await response
            except asyncio.CancelledError:
                response.cancel()
                raise
            except RayError as error:
                if not isinstance(getattr(error, "cause", error), _LOST):
                    raise
                continue
            except RayServeException:
                continue
            if isinstance(outcome, Answer):
                return outcome
            if not isinstance(outcome, ElsewhereError):
                raise outcome
            job = replace(job, upload=await asyncio.to_thread(job.upload.with_bytes))
        raise RefusalError("unavailable", "A worker was lost, and is being replaced. Try again shortly.")
