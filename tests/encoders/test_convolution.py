"""The contract with PyTorch's undocumented fused operators, and the fallback when one changes."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from clipgist.encoders.convolution import CUDNN_OPERATORS, ONEDNN_OPERATORS, Convolution
from clipgist.encoders.operators import operator_arguments

OPERATORS = ONEDNN_OPERATORS | CUDNN_OPERATORS
HAS_AVX = torch.backends.cpu.get_cpu_capability().startswith("AVX")


class PretendsToBeOnCuda(torch.Tensor):
    is_cuda = True


def layer(dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    shapes = [(4, 3, 3, 3), (4,), (2, 3, 8, 8), (2, 4, 4, 4)]
    weight, bias, x, residual = (torch.randn(shape, generator=generator).to(dtype) for shape in shapes)
    return weight, bias, *(tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, residual))


def operators_run(weight, bias, x, residual):
    """Check each form of the convolution against conv2d, and return the names of the operators that ran."""
    convolution = Convolution(weight, bias, 2)
    plain = functional.conv2d(x, weight, bias, 2, 1)
    names = set()

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            names.add(function.__name__.partition(".")[0])
            return function(*args, **(kwargs or {}))

    with Recorder():
        results = [convolution(x, relu=False), convolution(x), convolution(x, residual=residual.clone())]
    for result, expected in zip(results, [plain, plain.relu(), (plain + residual).relu()], strict=True):
        torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)
    return {name for name in names if "conv" in name}


def change(monkeypatch, name, how):
    namespace, operator, overload = name.split(".")
    overloads = SimpleNamespace()
    if how == "changed":
        schema = str(getattr(getattr(getattr(torch.ops, namespace), operator), overload)._schema)
        swapped = schema.replace("padding", "@").replace("stride", "padding").replace("@", "stride")
        setattr(overloads, overload, SimpleNamespace(_schema=torch._C.parse_schema(swapped)))
    monkeypatch.setattr(getattr(torch.ops, namespace), operator, overloads)


@pytest.mark.parametrize("name", OPERATORS)
def test_pytorch_has_the_operator_with_the_same_arguments(name):
    if name in ONEDNN_OPERATORS and not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch was built without oneDNN")
    assert operator_arguments(name) == OPERATORS[name]


def test_an_operator_that_does_not_exist_has_no_arguments():
    assert operator_arguments("mkldnn._no_such_operator.default") is None


@pytest.mark.skipif(not HAS_AVX, reason="oneDNN is used only on x86")
def test_onednn_is_used_and_agrees_with_conv2d():
    assert operators_run(*layer()) == {name.split(".")[1] for name in ONEDNN_OPERATORS}


@pytest.mark.parametrize("how", ["missing", "changed"])
@pytest.mark.parametrize("name", ONEDNN_OPERATORS)
def test_conv2d_stands_in_for_onednn(monkeypatch, name, how):
    if torch.backends.mkldnn.is_available():
        change(monkeypatch, name, how)
    assert operators_run(*layer()) == {"conv2d"}


@pytest.mark.parametrize("how", ["missing", "changed", "not in torch"])
@pytest.mark.parametrize("name", CUDNN_OPERATORS)
def test_conv2d_stands_in_for_cudnn(monkeypatch, name, how):
    weight, bias, x, residual = layer(torch.float16)
    weight = weight.as_subclass(PretendsToBeOnCuda)
    with pytest.raises(NotImplementedError, match="cudnn_convolution_relu"):
        Convolution(weight, bias, 2)(x)  # cuDNN is chosen, and cannot run on the CPU.
    if how == "not in torch":
        monkeypatch.delattr(torch, name.split(".")[1])
    else:
        change(monkeypatch, name, how)
    assert operators_run(weight, bias, x, residual) == {"conv2d"}
