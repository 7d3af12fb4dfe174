"""The deployment that decodes. It hands each clip to the encoder as soon as it has it."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from clipgist.errors import ClipgistError, VideoError, cause
from clipgist.features.decoding import survey
from clipgist.features.guarded import guarded_decode
from clipgist.features.local import children, working_ahead
from clipgist.features.work import Clip, Piece
from clipgist.models.model import Model
from clipgist.models.scores import Asking, VideoScore
from clipgist.serving.answers import answer
from clipgist.serving.jobs import Answer, ElsewhereError, Job
from clipgist.serving.loopback import stay_on_loopback
from clipgist.serving.refusals import RefusalError
from clipgist.serving.uploads import NAMELESS
from clipgist.settings.extract import STALL_SECONDS
from clipgist.video.spans import microseconds

# Without the @, curl sends the file's name, and -d drops some of its bytes. Neither names the upload.
_CURL = ". If it was sent by curl -d, or by -F without an @, use -F file=@clip.mp4"


class Decoder:
    """It has `cores` to itself, and decodes twice as many videos, so that a long one blocks no other."""

    def __init__(
        self, encoder: Any, describer: Any, models: Mapping[str, Model], cores: int, max_minutes: float
    ):
        stay_on_loopback()
        self._encoder, self._models, self._cores = encoder, models, cores
        self._describer = describer
        self._max_duration, self._active = microseconds(60 * max_minutes), 0
        self._pool = ThreadPoolExecutor(2 * cores)
        with ExitStack() as stack:
            for child in [stack.enter_context(children.borrow()) for _ in range(cores)]:
                child.warm_up(survey)

    async def __call__(self, job: Job) -> Answer | RefusalError | ElsewhereError:
        """A refusal is returned, since Serve would log one that was raised as a fault."""
        abandoned = threading.Event()
        self._active += 1
        try:
            return await asyncio.wrap_future(
                self._pool.submit(copy_context().run, self._work, job, abandoned)
            )
        except ElsewhereError as error:
            return error
        except VideoError as error:
            return RefusalError("unusable_video", str(error) + _CURL * (job.name == NAMELESS))
        except ClipgistError as error:
            return RefusalError("unavailable", f"The service {getattr(error, 'cause', error)}.")
        except OSError as error:
            return RefusalError("unavailable", f"A decoder could not finish: {cause(error)}.")
        finally:
            self._active -= 1
            abandoned.set()

    def _work(self, job: Job, abandoned: threading.Event) -> Answer:
        with job.upload.here() as path:
            return answer(self._score(job, path, abandoned), job.output)

    def _score(self, job: Job, path: str, abandoned: threading.Event) -> VideoScore:
        asking = Asking(attention=job.output != "score", captions=job.captions)
        model, threads = self._models[job.model], max(self._cores // max(self._active, 1), 1)
        recipe = model.recipe(pictures=job.output not in ("score", "attention"))

        def send(clip: Clip) -> Any:
            # A lone clip is let finish, since stopping costs the child process.
            if abandoned.is_set() and clip.number:
                raise VideoError("abandoned")
            stage = self._describer if clip.questions else self._encoder
            return stage.remote(job.model, clip, asking, self._active == 1 and not clip.number)

        with children.borrow() as child:
            piece = Piece("", path, threads=threads, max_duration=self._max_duration)
            decoded = guarded_decode(child, piece, recipe, stall_seconds=STALL_SECONDS)
            results: list[Any] = list(working_ahead(decoded, send))
        *scores, end = results
        if end.is_the_machines:
            raise OSError(end.error)
        return model.sum_up(job.name, path, scores, end, asking)
