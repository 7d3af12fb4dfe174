"""The asking part of the pass: each clip's pictures are swapped for keywords and their vectors."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from clipgist.encoders.keywords.parsing import parse_keywords
from clipgist.encoders.keywords.request import Answer
from clipgist.errors import ClipgistError
from clipgist.features import networks
from clipgist.features.outcome import FAILED, OK, REFUSED
from clipgist.features.work import Clip, Recipe, Reply


class Asker:
    """Keeps as many clips with the back end as it can take. A model in process gets `threads`."""

    def __init__(self, recipe: Recipe, threads: int | None = None) -> None:
        self._loading = networks.start_speakers(recipe)
        use_threads = partial(networks.use_threads, threads) if threads else None
        self._pool = ThreadPoolExecutor(recipe.concurrency, initializer=use_threads)

    def wait_until_loaded(self) -> None:
        for loading in self._loading:
            loading.result()

    def submit(self, clip: Clip) -> Future[None]:
        return self._pool.submit(lambda: _embed([_ask(clip)]))

    def __call__(self, clips: Sequence[Clip]) -> None:
        _embed(list(self._pool.map(_ask, clips)))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


def check_answered(clip: Clip) -> None:
    for reply in (reply for question in clip.questions.values() for reply in question.replies):
        if reply.status == FAILED:
            raise ClipgistError(f"cannot get the keywords that the model needs: {reply.reason}")


def _ask(clip: Clip) -> Clip:
    for question in clip.questions.values():
        speaker = networks.speaker(question.variant.weights, question.route)
        answers = speaker.answer(question.variant, question.pictures, question.prompts)
        question.pictures, question.replies = [], list(map(_reply, question.prompts, answers))
    return clip


def _reply(prompt: str, answer: Answer) -> Reply:
    if answer.failure:
        return Reply(prompt, FAILED, answer.failure, None, [])
    if keywords := [] if answer.refused else parse_keywords(answer.text, cut_short=answer.cut_short):
        return Reply(prompt, OK, None, answer.text, keywords)
    return Reply(prompt, REFUSED, f"the answer has no keywords: {answer.text[:80]!r}", answer.text, [])


def _embed(clips: Sequence[Clip]) -> None:
    questions = [question for clip in clips for question in clip.questions.values()]
    for weights in {question.variant.text_weights for question in questions}:
        replies = [r for q in questions if q.variant.text_weights == weights for r in q.replies if r.keywords]
        vectors = networks.text(weights)([", ".join(reply.keywords) for reply in replies])
        for reply, vector in zip(replies, vectors, strict=True):
            reply.features = vector
