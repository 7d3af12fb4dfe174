"""Defines the deployment that decodes a video, sends each clip to the encoder, and scores the results."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from clipgist.errors import ClipgistError, VideoError
from clipgist.extraction.decoding import probe
from clipgist.extraction.guarded import guarded_decode
from clipgist.extraction.local import working_ahead
from clipgist.extraction.spec import Clip, VideoChunk
from clipgist.messages import strerror
from clipgist.models.model import Model
from clipgist.models.scores import VideoScore
from clipgist.serving.answers import answer
from clipgist.serving.jobs import Answer, Job, UploadNotLocalError
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.refusals import ApiError
from clipgist.serving.uploads import NAMELESS
from clipgist.settings.extract import STALL_SECONDS
from clipgist.video.process import decoder_pool
from clipgist.video.spans import microseconds

# Without the @, curl sends the file's name, and -d drops some of its bytes. Neither names the upload.
_CURL = ". If it was sent by curl -d, or by -F without an @, use -F file=@clip.mp4"


class Decoder:
    """Decodes videos and sums up their clips. It takes twice `cores`, so a long one blocks no other."""

    def __init__(
        self, encoder: Any, keywords: Any, models: Mapping[str, Model], cores: int, max_minutes: float
    ):
        stay_on_loopback()
        self._encoder = encoder
        self._models = models
        self._cores = cores
        self._keywords = keywords
        self._max_duration = microseconds(60 * max_minutes)
        self._active = 0
        self._pool = ThreadPoolExecutor(2 * cores)
        with ExitStack() as stack:
            for child in [stack.enter_context(decoder_pool.borrow()) for _ in range(cores)]:
                child.warm_up(probe)

    async def __call__(self, job: Job) -> Answer | ApiError | UploadNotLocalError:
        """Answer a job. A refusal is returned, since Serve would log one that was raised as a fault."""
        abandoned = threading.Event()
        self._active += 1
        try:
            return await asyncio.wrap_future(
                self._pool.submit(copy_context().run, self._work, job, abandoned)
            )
        except UploadNotLocalError as error:
            return error
        except VideoError as error:
            return ApiError("unusable_video", f"{error}{_CURL if job.name == NAMELESS else ''}")
        except ClipgistError as error:
            return ApiError("unavailable", f"The service {getattr(error, 'cause', error)}.")
        except OSError as error:
            return ApiError("unavailable", f"A decoder could not finish: {strerror(error)}.")
        finally:
            self._active -= 1
            abandoned.set()

    def _work(self, job: Job, abandoned: threading.Event) -> Answer:
        with job.upload.here() as path:
            return answer(self._score(job, path, abandoned), job.output)

    def _score(self, job: Job, path: str, abandoned: threading.Event) -> VideoScore:
        options = job.options._replace(attention=job.output != "score")
        model = self._models[job.model]
        threads = max(self._cores // max(self._active, 1), 1)
        spec = model.spec(attention=options.attention, pictures=job.output not in ("score", "attention"))

        def send(clip: Clip) -> Any:
            # A lone clip is let finish, since stopping costs the child process.
            if abandoned.is_set() and clip.number:
                raise VideoError("abandoned")
            stage = self._keywords if clip.waits_for("language_model") else self._encoder
            return stage.remote(job.model, clip, options, self._active == 1 and not clip.number)

        with decoder_pool.borrow() as child:
            chunk = VideoChunk("", path, threads=threads, max_duration=self._max_duration)
            decoded = guarded_decode(child, chunk, spec, stall_seconds=STALL_SECONDS)
            results: list[Any] = list(working_ahead(decoded, send))
        *clips, end = results
        if end.is_transient:
            raise OSError(end.error)
        return model.sum_up(job.name, path, clips, end, options)
