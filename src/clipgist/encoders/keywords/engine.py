"""The back end that runs vLLM on this machine's GPU."""

import asyncio
import os
import threading
import uuid
from collections.abc import Sequence
from typing import Any

from clipgist.encoders.keywords.request import Answer, chat_request
from clipgist.encoders.variants import Keywords
from clipgist.encoders.weights import Weights
from clipgist.extras import require
from clipgist.settings.keywords import MAX_FRAMES

# 32 frames are 6,273 tokens, and one image at Llava-OneVision's finest up to 7,300.
_CONTEXT = 8192
_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_LOGGING_LEVEL": "WARNING"}


def check_installed() -> None:
    otherwise = "use --keywords-backend transformers or --keywords-url"
    require("vllm", extra="vllm", need="keywords on a GPU need vLLM", otherwise=otherwise)


def engine_arguments(weights: Weights) -> Any:
    from vllm import AsyncEngineArgs

    return AsyncEngineArgs(
        model=weights.folder(),
        max_model_len=_CONTEXT,
        max_num_batched_tokens=2 * _CONTEXT,
        max_num_seqs=64,
        enable_prefix_caching=True,
        gpu_memory_utilization=0.85,  # The rest is for ResNet, which shares the card.
        limit_mm_per_prompt={"image": MAX_FRAMES, "video": 1},
        disable_log_stats=True,
    )


class Engine:
    """Each caller's request joins the running batch at once, so one clip's end never waits for another's."""

    def __init__(self, weights: Weights) -> None:
        check_installed()
        os.environ.update(_ENVIRONMENT | dict(os.environ))
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._engine = asyncio.run_coroutine_threadsafe(self._start(weights), self._loop).result()

    def answer(self, variant: Keywords, pictures: Sequence[bytes], prompts: Sequence[str]) -> list[Answer]:
        # One after the other, so that the later ones find the pictures in the prefix cache.
        asked = (self._ask(chat_request(variant, pictures, prompt)) for prompt in prompts)
        return [asyncio.run_coroutine_threadsafe(one, self._loop).result() for one in asked]

    async def _start(self, weights: Weights) -> Any:
        from vllm.v1.engine.async_llm import AsyncLLM

        return AsyncLLM.from_engine_args(engine_arguments(weights))

    async def _ask(self, request: dict[str, Any]) -> Answer:
        from vllm.exceptions import VLLMClientError
        from vllm.renderers import ChatParams
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        form = request.get("response_format")
        sampling = SamplingParams(
            temperature=request["temperature"],
            max_tokens=request["max_tokens"],
            structured_outputs=form and StructuredOutputsParams(json=form["json_schema"]["schema"]),
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        template = ChatParams(chat_template_kwargs={"add_generation_prompt": True, "tokenize": False})
        try:
            _, [prompt] = await self._engine.renderer.render_chat_async([request["messages"]], template)
            results = [result async for result in self._engine.generate(prompt, sampling, uuid.uuid4().hex)]
        except (ValueError, VLLMClientError) as error:
            return Answer(failure=f"vLLM refused the request: {error}")
        [output] = results[-1].outputs
        return Answer(output.text, cut_short=output.finish_reason == "length")
