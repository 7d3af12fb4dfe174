"""Our requests against vLLM's own front end, and our engine calls against its own classes. No GPU is needed.

Usage: python -m tools.check_vllm
"""

import json
import os
import tempfile
from itertools import islice
from pathlib import Path
from unittest.mock import create_autospec, patch

import psutil
import requests

from clipgist.encoders.keywords.engine import Engine
from clipgist.encoders.keywords.request import SCHEMA, chat_request
from clipgist.encoders.keywords.routing import of_average, plan_keywords
from clipgist.encoders.weights import Weights
from clipgist.settings.keywords import KeywordSettings
from clipgist.video.stills import compress
from clipgist.video.walk import walk_frames
from tools.isolation import isolated
from tools.processes import family, free_port, is_answering, kill, wait_for
from tools.tiny_llava import write_tiny_llava

PICTURES = list(map(compress, islice(walk_frames(seed=0, size=(640, 360), rate=2), 16)))
ANSWER = json.dumps({"keywords": ["street", "night market", "neon", "crowd", "rain"]})


def check_front_end(folder: str, video_token: int) -> list[list[int]]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = psutil.Popen(["vllm", "launch", "render", folder, "--host", "127.0.0.1", "--port", str(port)])
    try:
        wait_for(lambda: is_answering(process, f"{url}/health"), 300)
        variant, route = plan_keywords(KeywordSettings(keywords_url=url), bool, Weights.latest, paper=False)

        def render(request: dict) -> dict:
            reply = requests.post(
                f"{url}/v1/chat/completions/render", json=request | {"model": route.served_as}
            )
            assert reply.ok, reply.text
            return reply.json()

        first, second = (render(chat_request(variant, PICTURES, prompt)) for prompt in variant.prompts)
        assert render(chat_request(of_average(variant), PICTURES[:1], "What?"))["features"]["mm_hashes"][
            "image"
        ]
    finally:
        kill(family(process))
    tokens = [first["token_ids"], second["token_ids"]]
    shared = os.path.commonprefix(tokens)  # noqa: RUF071
    assert tokens[0].count(video_token) == shared.count(video_token) == 3137
    assert first["features"]["mm_hashes"] == second["features"]["mm_hashes"]
    assert first["sampling_params"]["structured_outputs"]["json"] == SCHEMA
    print(f"Front end: 3,137 video tokens, all within the {len(shared):,} that the two prompts share.")
    return tokens


def check_engine(folder: str, expected: list[list[int]]) -> None:
    """Only generation itself is stood in for, by a mock with its real signature."""
    import xgrammar
    from vllm.outputs import CompletionOutput, RequestOutput
    from vllm.renderers import renderer_from_config
    from vllm.v1.engine.async_llm import AsyncLLM
    from vllm.v1.engine.input_processor import InputProcessor

    engine, seen = create_autospec(AsyncLLM, instance=True), []

    def start(arguments):
        config = arguments.create_engine_config()
        assert config.cache_config.enable_prefix_caching
        engine.renderer = renderer_from_config(config)
        engine.input_processor = InputProcessor(config, engine.renderer)
        return engine

    async def generate(prompt, sampling_params, request_id):
        request = engine.input_processor.process_inputs(request_id, prompt, sampling_params, ("generate",))
        seen.append(request.prompt_token_ids)
        grammar = xgrammar.Grammar.from_json_schema(sampling_params.structured_outputs.json)
        assert xgrammar.testing._is_grammar_accept_string(grammar, ANSWER)
        assert not xgrammar.testing._is_grammar_accept_string(grammar, ANSWER.replace(', "rain"', ""))
        yield RequestOutput(request_id, None, [], None, [CompletionOutput(0, ANSWER, [], None, None)], True)

    engine.generate.side_effect = generate
    variant, _ = plan_keywords(
        KeywordSettings(keywords_model=folder), lambda: True, Weights.latest, paper=False
    )
    with patch.object(AsyncLLM, "from_engine_args", autospec=True, side_effect=start):
        answers = Engine(variant.weights).answer(variant, PICTURES, variant.prompts)
    assert [answer.text for answer in answers] == [ANSWER] * 2, answers
    assert seen == expected
    print("Engine: its arguments, prompts and schema are accepted, and its tokens are the front end's.")


if __name__ == "__main__":
    os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_LOGGING_LEVEL="ERROR", HF_HUB_OFFLINE="1")
    with isolated(), tempfile.TemporaryDirectory() as temporary:
        model = write_tiny_llava(Path(temporary, "llava-onevision"))
        token = json.loads((model / "config.json").read_text())["video_token_index"]
        check_engine(str(model), check_front_end(str(model), token))
