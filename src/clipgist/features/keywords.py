"""Keywords: a vision-language model's five words about a clip, and their sentence embedding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.encoders import networks
from clipgist.encoders.keywords.parsing import is_refusal, parse_keywords
from clipgist.encoders.keywords.query import KeywordQuery
from clipgist.encoders.keywords.request import COUNT, Answer, Route, VLMBackend
from clipgist.encoders.weights import SMALL_VLM, TEXT_SIZE
from clipgist.features.base import (
    FAILED,
    NOT_STORED,
    OK,
    REFUSED,
    DecodedClip,
    Encoder,
    Feature,
    FeatureRequest,
    Needs,
    Row,
    vector_schema,
)
from clipgist.messages import plural
from clipgist.video.averaging import SHOWN
from clipgist.video.sampling import Sampling
from clipgist.video.spans import FULL
from clipgist.video.stills import compress, to_pixels

if TYPE_CHECKING:
    import pyarrow as pa

    from clipgist.encoders.text import TextEncoder

ATTEMPTS = 8
_OF_AVERAGE = "keywords.average"
# What a picture costs on a CPU. A larger model is taken to be Llava-OneVision 7B.
_SMALL_COST = 50
_LARGE_COST = 670


class Question(NamedTuple):
    """Holds the JPEGs of one clip, and the prompts to ask about them."""

    pictures: list[bytes]
    prompts: Sequence[str]


@dataclass(frozen=True)
class Keywords(KeywordQuery, Feature):
    """Asks each prompt about a clip's frames or its average image. A clip's vector is the prompts' mean."""

    kind: ClassVar = "keywords"
    modality: ClassVar = "text"
    part_column: ClassVar = "prompt"
    blank_reason: ClassVar = "no keywords in the answer"
    words_column: ClassVar = "keywords"
    options: ClassVar = (
        "keywords_backend",
        "keywords_concurrency",
        "keywords_frames",
        "keywords_model",
        "keywords_timeout",
        "keywords_tokens",
        "keywords_url",
        "prompts",
        "vllm_options",
    )

    route: Route | None = field(default=None, compare=False, metadata=NOT_STORED)

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return cls.kind, _OF_AVERAGE, "auto"

    @classmethod
    def from_request(cls, request: FeatureRequest) -> dict[str, Self]:
        from clipgist.encoders.keywords.routing import is_routed, of_average, plan_keywords

        settings = request.settings
        names = [name for name in (cls.kind, _OF_AVERAGE) if name in settings.features]
        if "auto" in settings.features and (is_routed(settings) or request.has_gpus()):
            names.insert(0, cls.kind)
        if not names:
            return {}
        query, route = plan_keywords(
            settings, request.has_gpus, request.pin, paper=settings.preset == "paper"
        )
        queries = {cls.kind: query, _OF_AVERAGE: of_average(query)}
        return {name: cls(**asdict(queries[name]), route=route) for name in names}

    def routed(self, has_gpus: Callable[[], bool]) -> Self:
        from clipgist.encoders.keywords.routing import route_for
        from clipgist.settings.keywords import RouteSettings

        return replace(self, route=route_for(self, RouteSettings(), has_gpus))

    @property
    def size(self) -> int:
        return TEXT_SIZE

    @property
    def parts(self) -> tuple[str, ...]:
        return self.prompts

    def needs(self, parts: Sequence[str]) -> Needs:
        cost = _SMALL_COST if self.model == SMALL_VLM.model else _LARGE_COST
        if self.source == "average":
            return Needs(windows=(FULL,), average_side=SHOWN.side, cost=cost)
        return Needs(sampling=Sampling("ends", self.frames, SHOWN), cost=cost)

    def prepare(self, decoded: DecodedClip) -> Question:
        images = [frame.image for frame in decoded.frames] or [to_pixels(decoded.averages[FULL].shown())]
        return Question(list(map(compress, images)), decoded.parts)

    def download(self) -> None:
        assert self.route
        if self.route.backend == "vllm":
            from clipgist.encoders.keywords.vllm_arguments import vllm_arguments

            vllm_arguments(self.weights, self.route)  # It refuses what cannot work, before any download.
        self.text_weights.folder()
        if self.route.backend != "server":
            self.weights.folder()

    def load(self) -> Encoder:
        return partial(self._encode, self._backend(), networks.text_encoder(self.text_weights))

    def encode_text(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return networks.text_encoder(self.text_weights)(texts)

    def check_health(self) -> None:
        self._backend().check_health()

    def rows(self, value: list[Row]) -> list[Row]:
        return value

    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        texts = [(name, pa.string()) for name in ("prompt", "model", "status", "reason", "answer")]
        return pa.schema([*texts, ("keywords", pa.list_(pa.string())), *vector_schema(self.size)])

    def paper_differences(self, name: str) -> Iterator[tuple[str, str, str]]:
        from clipgist.settings.keywords import LLAVA, PAPER_PROMPTS

        shown = "the average image" if self.source == "average" else plural(self.frames, "frame")
        yield f"Model of {name}", LLAVA, self.model
        yield f"Pictures of {name}", "16 frames", shown
        yield f"Prompts of {name}", " ".join(PAPER_PROMPTS), " ".join(self.prompts)
        yield f"Answers of {name}", "free text", "free text" if self.decoding == "free" else "five keywords"

    def _backend(self) -> VLMBackend:
        assert self.route
        return networks.vlm_backend(self.weights, self.route)

    def _encode(
        self, backend: VLMBackend, embedder: "TextEncoder", questions: Sequence[Question]
    ) -> list[list[Row]]:
        clips = [self._ask(backend, question) for question in questions]
        answered = [row for rows in clips for row in rows if row["keywords"]]
        vectors = embedder([", ".join(row["keywords"]) for row in answered])
        for row, vector in zip(answered, vectors, strict=True):
            row["features"] = vector
        return clips

    def _ask(self, backend: VLMBackend, question: Question) -> list[Row]:
        """Ask each prompt, and ask again those whose answers do not yet hold five distinct keywords."""
        answers: dict[str, list[Answer]] = {prompt: [] for prompt in question.prompts}
        with backend.admit(self):
            for attempt in range(ATTEMPTS):
                if prompts := [prompt for prompt, so_far in answers.items() if not _is_settled(so_far)]:
                    latest = backend.answer(self, question.pictures, prompts, attempt)
                    for prompt, answer in zip(prompts, latest, strict=True):
                        answers[prompt].append(answer)
        return [
            {"prompt": prompt, "model": self.model, "features": None} | _outcome(so_far)
            for prompt, so_far in answers.items()
        ]


def _keywords(answers: Sequence[Answer]) -> list[str]:
    given = (answer for answer in answers if not answer.refused)
    words = (parse_keywords(answer.text, cut_short=answer.cut_short) for answer in given)
    return list(dict.fromkeys(chain.from_iterable(words)))[:COUNT]


def _is_settled(answers: Sequence[Answer]) -> bool:
    has_ended = any(answer.failure or answer.refused or is_refusal(answer.text) for answer in answers)
    return has_ended or len(_keywords(answers)) == COUNT


def _outcome(answers: Sequence[Answer]) -> Row:
    """Return the columns that say how one prompt's attempts ended."""
    if failure := answers[-1].failure:
        return {"status": FAILED, "reason": failure, "answer": None, "keywords": []}
    text = "\n".join(answer.text for answer in answers)
    keywords = _keywords(answers)
    if len(keywords) == COUNT:
        return {"status": OK, "reason": None, "answer": text, "keywords": keywords}
    problem = "the answer has no keywords"
    if keywords:
        problem = f"{plural(len(answers), 'answer')} had only {plural(len(keywords), 'distinct keyword')}"
    return {"status": REFUSED, "reason": f"{problem}: {text[:80]!r}", "answer": text, "keywords": []}
