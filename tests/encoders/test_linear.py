"""The contract with PyTorch's undocumented linear operators, and the fallback when one changes."""

import pytest
import torch
from torch.nn import functional

from clipgist.encoders.linear import ONEDNN_OPERATORS, Linear
from clipgist.encoders.operators import operator_arguments

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")


def operators_run(monkeypatch, capability):
    """Check the layer against float64 on a CPU of some kind, and return the linear operators that ran."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    generator = torch.Generator().manual_seed(0)
    weight, bias, x = (torch.randn(shape, generator=generator) for shape in [(20, 12), (20,), (3, 12, 7)])
    # These rows are not contiguous, and some are large enough to saturate the GELU.
    x = x.mT * torch.tensor([0.01, 1, 30])[:, None, None]
    before = x.clone()
    layer = Linear(weight, bias)
    layer(x)  # This lays the weights out.
    with torch.profiler.profile() as profile:
        plain, activated = layer(x), layer(x, gelu=True)
    expected = functional.linear(x.double(), weight.double(), bias.double())
    torch.testing.assert_close(plain, expected.float(), atol=1e-4, rtol=1e-5)
    expected = functional.gelu(expected, approximate="tanh")
    torch.testing.assert_close(activated, expected.float(), atol=1e-4, rtol=1e-5)
    assert torch.equal(x, before)
    return {event.name for event in profile.events() if "linear" in event.name}


@pytest.mark.parametrize("name", ONEDNN_OPERATORS)
def test_pytorch_has_the_operator_with_the_same_arguments(name):
    assert operator_arguments(name) == ONEDNN_OPERATORS[name]


@pytest.mark.parametrize(
    ("capability", "operator"),
    [("AVX512", "mkldnn::_linear_pointwise"), ("AVX2", "aten::linear"), ("DEFAULT", "aten::linear")],
)
def test_each_kind_of_cpu_has_its_kernel_and_agrees_with_float64(monkeypatch, capability, operator):
    assert operators_run(monkeypatch, capability) == {operator}


@pytest.mark.parametrize("name", ONEDNN_OPERATORS)
def test_the_plain_layer_stands_in_for_an_operator_that_has_changed(monkeypatch, name):
    monkeypatch.setitem(ONEDNN_OPERATORS, name, "Tensor other")
    assert operators_run(monkeypatch, "AVX512") == {"aten::linear"}
