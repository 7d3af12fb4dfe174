"""Scores a video in a Decoder replica: it decodes here, and sends each clip to the encoder."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipgist.errors import VideoError
from clipgist.extraction.decoding import probe
from clipgist.extraction.spec import ChunkResult, Clip, VideoChunk
from clipgist.extraction.splitting import decode_in_order, split_video
from clipgist.models.model import Model
from clipgist.models.scores import VideoScore
from clipgist.serving.calls import call
from clipgist.serving.messages import ClipRequest, ScoreRequest
from clipgist.serving.turns import Turns
from clipgist.serving.work import Work
from clipgist.settings.extract import STALL_SECONDS
from clipgist.video.frames import run_guarded
from clipgist.video.spans import SECOND, microseconds
from clipgist.video.stills import Pixels

# A request this many times cheaper than the others gets the whole replica, as it would alone.
_SPREAD = 4
_CLIPS_AHEAD = 8
# Rough seconds of one core. They only put requests in order.
_OPENING_COST = 0.25
_FRAME_COST = 2e-4
_PIXEL_COST = 2.5e-9
_RESNET_COST = 0.06


class Estimate(NamedTuple):
    """Holds what a video's header suggests of the work ahead."""

    cost: float = _OPENING_COST
    """In seconds of CPU."""
    duration_s: float = math.inf


class Scorer:
    """Scores videos side by side, and shares a replica's `cores` among them."""

    def __init__(
        self, encoder: Any, keywords: Any, models: Mapping[str, Model], cores: int, max_minutes: float
    ) -> None:
        self.models = models
        self.slots = cores + 1
        """How many requests work at once. There is one over, since each also waits for the encoder."""
        self._encoder = encoder
        self._keywords = keywords
        self._cores = cores
        self._max_duration = microseconds(60 * max_minutes)
        self._turns = Turns(self.slots, _SPREAD)
        self._last_worked = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        """How long it is since any request was working or waiting."""
        return 0 if self._turns else time.monotonic() - self._last_worked

    @contextmanager
    def work(self, cost: float = _OPENING_COST, since: float | None = None) -> Iterator[Work]:
        """Give a request a place in line, for the length of the block."""
        with self._turns.join(cost, since) as turn:
            try:
                yield Work(self._turns, turn)
            finally:
                self._last_worked = time.monotonic()

    async def wait_for_turn(self, work: Work) -> None:
        """Wait until a request may start."""
        await self._turns.wait(work.turn)

    async def estimate(self, location: str, model: str) -> Estimate:
        """Read a video's header. One that will be refused counts as cheap, so that it is refused soon."""
        try:
            with self.work() as work:
                [(metadata, duration)] = await work.run(lambda: list(run_guarded(probe, location)))
        except VideoError:
            return Estimate()
        if duration > self._max_duration:
            return Estimate()
        spec = self.models[model].spec()
        frames = metadata.frame_rate * duration / SECOND
        decoding = frames * (_FRAME_COST + _PIXEL_COST * metadata.width * metadata.height)
        clip_cost = _RESNET_COST * (spec.cost_a_clip("encoder") + spec.cost_a_clip("language_model"))
        encoding = clip_cost * max(duration / spec.grid.stride, 1)
        return Estimate(_OPENING_COST + decoding + encoding, max(duration, 1) / SECOND)

    def score(
        self,
        work: Work,
        location: str,
        request: ScoreRequest,
        *,
        frame_stats: bool = False,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> VideoScore:
        """Score a video, in the thread of `work`. `on_progress` is given the seconds that are done."""
        options = request.options._replace(attention=request.output != "score")
        model = self.models[request.model]
        pictures = request.output not in ("score", "attention")
        spec = model.spec(attention=options.attention, pictures=pictures, frame_stats=frame_stats)
        threads = max(self._cores // max(self._turns.working, 1), 1)
        video = VideoChunk("", location, threads=threads, max_duration=self._max_duration)
        chunks = split_video(video, spec, stall_seconds=STALL_SECONDS)
        clips: list[Clip] = []
        sent: deque[Future[Clip]] = deque()

        def send(clip: Clip) -> None:
            stage = self._keywords if clip.waits_for("language_model") else self._encoder
            is_alone = len(self._turns) == 1 and not clip.number
            sent.append(
                work.call(call(stage, ClipRequest(request.model, clip, options, work.turn.cost, is_alone)))
            )

        def collect(ahead: int) -> None:
            while sent and (len(sent) > ahead or sent[0].done()):
                clips.append(sent.popleft().result())
                on_progress(clips[-1].span.end / SECOND)

        with closing(decode_in_order(chunks, spec, stall_seconds=STALL_SECONDS)) as decoded:
            for item in decoded:
                if isinstance(item, ChunkResult):
                    end = item
                else:
                    if len(chunks) > 1:  # Their lanes have decoded some clips ahead.
                        work.checkpoint()
                    send(item)
                    collect(_CLIPS_AHEAD)
        collect(0)
        if end.is_transient:
            raise OSError(end.error)
        return model.sum_up(request.name, location, clips, end, options)

    def gaze(self, work: Work, images: Pixels) -> NDArray[np.float32]:
        """Have the encoder predict where people look in some pictures, from the thread of `work`."""
        maps = [work.call(call(self._encoder.gaze, image[None], work.turn.cost)) for image in images]
        return np.concatenate([one.result() for one in maps])
