"""clipgist's own SigLIP, against that of transformers."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from clipgist.encoders import networks
from clipgist.encoders.image import ImageEncoder
from clipgist.encoders.siglip import SiglipImages
from clipgist.encoders.weights import EMBED_WEIGHTS, Weights
from clipgist.errors import ClipgistError
from clipgist.models import builtin
from tests.media import street
from tests.references import cosine
from tests.tiny_encoders import write_tiny_siglip
from tools.rounding import Rounding, plain_operators

CPU = torch.device("cpu")
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 50, 50, 3), np.uint8)


@torch.inference_mode()
def by_transformers(folder):
    network = AutoModel.from_pretrained(folder, dtype=torch.float32)
    tower = getattr(network, "vision_model", network)
    inputs = AutoImageProcessor.from_pretrained(folder)(list(IMAGES), return_tensors="pt")
    return tower, tower(**inputs, output_hidden_states=True)


@pytest.mark.parametrize("capability", ["AVX2", "AVX512"])
@pytest.mark.parametrize("with_text", [False, True])
@torch.inference_mode()
def test_vectors_layers_and_cells_equal_those_of_transformers(tmp_path, monkeypatch, with_text, capability):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    tower, expected = by_transformers(write_tiny_siglip(tmp_path, with_text=with_text))
    encoder = ImageEncoder(Weights.latest(str(tmp_path)), CPU)
    torch.testing.assert_close(
        encoder.layers(IMAGES), (expected.pooler_output, expected.hidden_states), atol=1e-4, rtol=0
    )
    vectors, cells = encoder.encode(IMAGES, cells=True)
    np.testing.assert_allclose(vectors, expected.pooler_output, atol=1e-4)
    alone = tower.head(expected.last_hidden_state.reshape(-1, 1, 32)).reshape(3, 9, 32)
    shifted = alone - alone.mean(1, keepdim=True) + expected.pooler_output[:, None]
    np.testing.assert_allclose(cells, shifted.reshape(3, 3, 3, 32), atol=1e-4)


@pytest.mark.parametrize("unusual", [{"hidden_act": "relu"}, {"processor": {"image_mean": [0.2, 0.3, 0.4]}}])
def test_an_unusual_siglip_is_left_to_transformers(tmp_path, unusual):
    _, expected = by_transformers(write_tiny_siglip(tmp_path, **unusual))
    weights = Weights.latest(str(tmp_path))
    assert SiglipImages.load(weights, CPU) is None
    vectors, _ = ImageEncoder(weights, CPU).encode(IMAGES, cells=False)
    np.testing.assert_allclose(vectors, expected.pooler_output, atol=1e-4)


@pytest.mark.parametrize("damage", ["a tensor is missing", "it is cut short"])
def test_a_damaged_file_is_an_error_that_names_the_model(tmp_path, damage):
    file = write_tiny_siglip(tmp_path) / "model.safetensors"
    whole = file.read_bytes()
    tensors = {name: one for name, one in safetensors.torch.load(whole).items() if "probe" not in name}
    file.write_bytes(safetensors.torch.save(tensors) if "missing" in damage else whole[:-100])
    with pytest.raises(ClipgistError, match=tmp_path.name):
        ImageEncoder(Weights.latest(str(tmp_path)), CPU)


@pytest.mark.long
def test_the_rounding_of_a_gpu_keeps_vectors_and_built_in_scores():
    images = np.stack(street(size=(224, 224))[::5])
    with plain_operators():
        encoder = ImageEncoder(EMBED_WEIGHTS, CPU)
    expected, _ = encoder.encode(images, cells=False)
    with Rounding(torch.float16):
        found, _ = encoder.encode(images, cells=False)
    assert not np.array_equal(found, expected)
    assert cosine(found, expected).min() >= 0.9995
    for name, kind in builtin.KINDS.items():
        model = kind(*builtin.load(name))
        np.testing.assert_allclose(model.score_frames(found), model.score_frames(expected), atol=0.005)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_in_mixed_precision_its_outputs_are_float32_and_agree(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no CUDA GPU")
    _, expected = by_transformers(write_tiny_siglip(tmp_path))
    with plain_operators():
        encoder = ImageEncoder(Weights.latest(str(tmp_path)), torch.device(device))
    with torch.autocast(device, torch.float16):
        pooled, layers = encoder.layers(IMAGES)
    assert {tensor.dtype for tensor in (pooled, *layers)} == {torch.float32}
    assert cosine(pooled.cpu(), expected.pooler_output).min() >= 0.9995


def test_every_tensor_goes_to_the_device(tmp_path):
    device = torch.device("meta")
    network = SiglipImages.load(Weights.latest(str(write_tiny_siglip(tmp_path))), device)
    pooled, hidden = network.forward(torch.empty(2, 3, 50, 50, device=device))
    assert (pooled.device, network.pool_each_cell(hidden).device) == (device, device)


def test_threads_share_it(tmp_path):
    encoder = ImageEncoder(Weights.latest(str(write_tiny_siglip(tmp_path))), CPU)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: encoder.encode(IMAGES[n % 3][None], cells=False)[0][0], range(60)))
    np.testing.assert_allclose(found, np.tile(encoder.encode(IMAGES, cells=False)[0], (20, 1)), atol=1e-4)


@torch.inference_mode()
def test_texts_equal_those_of_transformers():
    texts = ["A dog's  first jump!", " café 東京 🎉\n<eos>", "far too long " * 40, ""]
    tokens = AutoTokenizer.from_pretrained(EMBED_WEIGHTS.folder())(
        [text.lower() for text in texts],
        padding="max_length",
        truncation=True,
        max_length=64,
        return_tensors="pt",
    )
    expected = AutoModel.from_pretrained(EMBED_WEIGHTS.folder()).get_text_features(**tokens).pooler_output
    found = networks.query_encoder(EMBED_WEIGHTS).encode(texts)
    np.testing.assert_allclose(found, torch.nn.functional.normalize(expected), atol=1e-5)


@pytest.mark.long
def test_the_built_in_models_encoders_load_without_transformers():
    script = (
        "import sys; from clipgist.encoders import networks, weights; "
        "networks.gaze_encoder(); networks.query_encoder(weights.EMBED_WEIGHTS).encode(['a dog']); "
        "print(sorted({'transformers', 'timm', 'torchvision'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
