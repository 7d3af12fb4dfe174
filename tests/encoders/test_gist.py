import numpy as np
import pytest
import torch

from clipgist import load_model
from clipgist.encoders import networks
from clipgist.encoders.gist import GistEncoder
from clipgist.encoders.weights import Weights
from clipgist.errors import ClipgistError
from tests import references
from tests.media import street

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


@pytest.mark.parametrize("dtype", [None, torch.float16])
def test_the_precisions_in_use_agree_in_features_and_scores(expected, model, dtype):
    found = GistEncoder(torch.device("cpu"), dtype)(IMAGES[:1])
    assert references.cosine(found, expected[:1]) >= 0.9995
    assert abs((found - expected[:1]) @ load_model(model).tensors["weights.gist:full"]) < 0.005


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA GPU")
def test_a_gpu_agrees_in_features_and_scores(expected, model):
    found = GistEncoder(torch.device("cuda"))(IMAGES)
    assert references.cosine(found, expected).min() >= 0.9995
    assert abs((found - expected) @ load_model(model).tensors["weights.gist:full"]).max() < 0.005


def test_batching_changes_nothing():
    assert references.cosine(networks.resnet()(IMAGES)[1], networks.resnet()(IMAGES[1:2])[0]) >= 0.9995


def test_weights_that_cannot_be_had_name_the_remedy(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ClipgistError, match=r"(?s)weights of timm/none.*HF_HOME"):
        Weights("timm/none", "0" * 40).fetch()


def test_weights_are_not_converted_on_every_call_once_the_threads_have_changed(capfd):
    def conversions(*thread_counts):
        encoder = GistEncoder(torch.device("cpu"), torch.float32)
        for threads in thread_counts:
            networks.use_threads(threads)
            encoder(IMAGES[:1])
        capfd.readouterr()
        with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
            encoder(IMAGES[:1])
        return capfd.readouterr().out.count(",reorder,")

    before = torch.get_num_threads()
    try:
        assert conversions(2, 1) == conversions(1)
    finally:
        networks.use_threads(before)
