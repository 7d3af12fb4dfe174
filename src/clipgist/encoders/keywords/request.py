"""What a back end is asked, in the form of OpenAI's chat API, and what it gives back."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from clipgist.encoders.variants import Keywords

COUNT = 5
SCHEMA = {
    "type": "object",
    "properties": {
        "keywords": {
            "type": "array",
            "items": {"type": "string", "pattern": "^[A-Za-z][A-Za-z -]{1,29}$"},
            "minItems": COUNT,
            "maxItems": COUNT,
        }
    },
    "required": ["keywords"],
    "additionalProperties": False,
}
# For a server that ignores the schema. A small model would otherwise answer in sentences.
_LIST_HINT = " Answer with a comma-separated list of words."

Backend = Literal["vllm", "server", "transformers"]


@dataclass(frozen=True)
class Route:
    """Who is asked. This is never stored, and has no bearing on which variant the answers belong to."""

    backend: Backend
    url: str | None = None
    served_as: str | None = None
    """The server's name for the model."""
    concurrency: int = 1
    timeout_seconds: float = 300


class Answer(NamedTuple):
    text: str = ""
    failure: str | None = None
    """Why there is no answer."""
    refused: bool = False
    cut_short: bool = False


class Speaker(Protocol):
    """A back end. Up to its route's `concurrency` threads may call it at once."""

    def answer(self, variant: Keywords, pictures: Sequence[bytes], prompts: Sequence[str]) -> list[Answer]:
        """One answer for each prompt about the same JPEGs."""


def chat_request(variant: Keywords, pictures: Sequence[bytes], prompt: str) -> dict[str, Any]:
    """The pictures come first, so that a clip's prompts share all but their last few tokens."""
    encoded = [base64.b64encode(picture).decode() for picture in pictures]
    if variant.layout == "video":
        media = [{"type": "video_url", "video_url": {"url": "data:video/jpeg;base64," + ",".join(encoded)}}]
    else:
        media = [
            {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{one}"}} for one in encoded
        ]
    is_json = variant.decoding == "json"
    request = {
        "messages": [
            {"role": "user", "content": [*media, {"type": "text", "text": prompt + _LIST_HINT * is_json}]}
        ],
        "max_tokens": variant.max_tokens,
        "temperature": 0,
    }
    if is_json:
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "keywords", "schema": SCHEMA},
        }
    return request
