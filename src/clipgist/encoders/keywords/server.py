"""The back end that asks a running vLLM, or another server with OpenAI's chat API."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from clipgist.encoders.keywords.request import Answer, Route, chat_request
from clipgist.encoders.variants import Keywords
from clipgist.errors import ClipgistError, UsageError, some
from clipgist.settings.keywords import KEY

RETRY = Retry(
    total=6,
    connect=3,
    read=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.5,
    backoff_jitter=0.5,
    retry_after_max=60,
    raise_on_status=False,
)
_CONNECT_SECONDS, _MAX_ANSWER = 10, 20_000


class Served(NamedTuple):
    name: str
    model: str
    """The model behind that name, where the server tells."""
    is_vllm: bool


class Server:
    def __init__(self, route: Route) -> None:
        self._route, self._key = route, os.environ.get(KEY, "").strip()
        address = urlsplit(route.url or "")
        self._who = f"the keywords server at {address.netloc.rpartition('@')[2]}"
        path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._address = address._replace(path=path)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY} holds a character that a key cannot have")
        self._session = requests.Session()
        self._session.mount(f"{address.scheme}://", HTTPAdapter(1, route.concurrency, RETRY))

    def answer(self, variant: Keywords, pictures: Sequence[bytes], prompts: Sequence[str]) -> list[Answer]:
        # One after the other, so that the later ones find the pictures in the server's prefix cache.
        return [self._ask(chat_request(variant, pictures, prompt)) for prompt in prompts]

    def find(self, model: str | None) -> Served:
        """The named model, or else the only one that the server has."""
        try:
            listed = [
                Served(str(one["id"]), str(one.get("root") or one["id"]), one.get("owned_by") == "vllm")
                for one in self._call("models")["data"]
            ]
        except (ValueError, LookupError, TypeError) as error:
            raise ClipgistError(f"{self._who} does not list its models as OpenAI's API does") from error
        meant = [one for one in listed if model is None or model in (one.name, one.model)]
        if len({one.model for one in meant}) == 1:
            return meant[0]
        if model and not any(one.is_vllm for one in listed):
            return Served(model, model, is_vllm=False)  # Others load models that they do not list.
        raise UsageError(
            f"{self._who} serves {some([one.name for one in listed]) or 'no model'}"
            + (f", not {model}" if model else "; choose with --keywords-model")
        )

    def _ask(self, request: dict[str, Any]) -> Answer:
        try:
            [choice] = self._call("chat/completions", request | {"model": self._route.served_as})["choices"]
            message, ending = choice["message"], choice.get("finish_reason")
            text = self._scrubbed(message.get("refusal") or message["content"] or "")[:_MAX_ANSWER]
        except ClipgistError as error:
            return Answer(failure=str(error))
        except (ValueError, LookupError, TypeError, AttributeError):
            return Answer(failure=f"{self._who} answered with something that is not a chat completion")
        refused = bool(message.get("refusal")) or ending == "content_filter"
        return Answer(text, refused=refused, cut_short=ending == "length")

    def _call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            response = self._session.request(
                "POST" if body else "GET",
                self._address._replace(path=f"{self._address.path}/{path}").geturl(),
                json=body,
                auth=self._sign if self._key else None,
                timeout=(_CONNECT_SECONDS, self._route.timeout_seconds),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            # The library's own message holds the whole address, and any password in it.
            silent = f"gave no answer within {self._route.timeout_seconds:g} s"
            problem = silent if "timed out" in str(error) else f"cannot be reached ({type(error).__name__})"
            raise ClipgistError(f"{self._who} {problem}") from None
        if response.status_code != 200:
            remedy = f"; set {KEY} to its key" if response.status_code in (401, 403) else ""
            words = " ".join(self._scrubbed(response.text).split())[:200]
            raise ClipgistError(f"{self._who} answered {response.status_code}: {words}{remedy}")
        return response.json()

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _scrubbed(self, text: str) -> str:
        """A server may quote the key back, and JSON may hold half a character."""
        return (text.replace(self._key, "[key]") if self._key else text).encode(errors="replace").decode()
