"""The settings of the keywords pathway."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from clipgist.settings.base import Location, Settings, one_or_many

URL, KEY = "CLIPGIST_KEYWORDS_URL", "CLIPGIST_KEYWORDS_KEY"
LLAVA = "llava-hf/llava-onevision-qwen2-7b-ov-hf"
PAPER_PROMPTS = (
    "Please just give me five keywords about this video clip.",
    "Please just give me five keywords of describing the physical space.",
)
MAX_FRAMES = 32  # vLLM drops any more without a word.

Prompt = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


def _address(url: str) -> str:
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"this or {URL} must be an address such as http://127.0.0.1:8001/v1")
    return url


class RouteSettings(Settings):
    """Who is asked."""

    keywords_backend: Literal["vllm", "transformers"] | None = Field(
        None, description="vllm where there are GPUs, and else transformers."
    )
    keywords_url: Annotated[str, AfterValidator(_address)] | None = Field(
        None, description=f"Ask a running vLLM or other OpenAI-compatible server. Or set {URL}."
    )
    keywords_concurrency: int = Field(16, ge=1, le=512, description="Clips with that server at once.")
    keywords_timeout: float = Field(
        300, gt=0, le=86400, description="Seconds to wait for one of its answers."
    )

    @model_validator(mode="after")
    def _one_back_end(self) -> Self:
        if self.keywords_backend and self.keywords_url:
            raise ValueError("give --keywords-backend or --keywords-url, not both")
        return self


class KeywordSettings(RouteSettings):
    """And what is asked."""

    keywords_model: Location | None = Field(
        None,
        description="A name on Hugging Face or at the server, or a folder. Llava on vLLM, else SmolVLM2.",
    )
    prompts: Annotated[
        tuple[Prompt, ...], BeforeValidator(one_or_many), AfterValidator(lambda p: tuple(sorted(set(p))))
    ] = Field(PAPER_PROMPTS, min_length=1, max_length=16, description="In place of the paper's two.")
    keywords_frames: int = Field(
        16, ge=1, le=MAX_FRAMES, description="Evenly spaced frames that it is shown."
    )
    free_text: bool = Field(False, description="Let the model answer as it likes, and parse that.")
    keywords_tokens: int | None = Field(
        None, ge=16, le=1024, description="The longest answer: 64 tokens, or 128 with --free-text."
    )
