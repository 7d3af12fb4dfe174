import numpy as np
import pytest
import torch

from clipgist.encoders import device
from clipgist.encoders.gist import GistEncoder
from clipgist.encoders.weights import Weights
from clipgist.errors import ClipgistError
from tests import references
from tests.media import encoder, street

IMAGES = np.stack([references.view(image) for image in street()[::10]])


@pytest.fixture(scope="module")
def expected():
    return references.resnet(IMAGES)


@pytest.mark.parametrize("fused", [True, False])
def test_float32_equals_torchvision(monkeypatch, expected, fused):
    if not fused:
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    found = GistEncoder(torch.device("cpu"), torch.float32)(IMAGES)
    np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_agrees(expected, dtype):
    assert references.cosine(GistEncoder(torch.device("cpu"), dtype)(IMAGES[:1]), expected[:1]) >= 0.9995


def test_batching_changes_nothing():
    assert references.cosine(encoder()(IMAGES)[1], encoder()(IMAGES[1:2])[0]) >= 0.9995


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [
        ({"avx2": True, "avx512_f": True}, torch.float32),
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"amx_bf16": True}, torch.bfloat16),
    ],
)
def test_bfloat16_is_chosen_only_where_the_cpu_has_it(monkeypatch, capabilities, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert device.fastest_dtype(torch.device("cpu")) == dtype


def test_weights_that_cannot_be_had_name_the_remedy(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ClipgistError, match=r"(?s)weights of timm/none.*HF_HOME"):
        Weights("timm/none", "0" * 40).fetch()
