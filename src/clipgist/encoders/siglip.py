"""Runs both sides of SigLIP and SigLIP 2, built straight from their weights.

That runs faster than transformers' modules, and spares every process the seconds that it takes to import
them. Checkpoints that differ from Google's fixed-size ones in more than their size are left to transformers.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from clipgist.encoders.linear import Linear
from clipgist.encoders.weights import Weights

# What config.json means where it is silent.
_DEFAULTS: dict[str, Any] = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "vision_use_head": True,
    "image_size": 224,
}
_USUAL_PROCESSOR = {
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
}


class _Tower:
    """Holds one side's configuration, and maps its tensors from their file."""

    def __init__(self, file: str, side: str, config: Mapping[str, Any], device: torch.device) -> None:
        self.config = _DEFAULTS | dict(config)
        self.heads: int = self.config["num_attention_heads"]
        self._file: Any = safe_open(file, "pt")
        self._side = side
        self._device = device
        names = self._file.keys()  # type: ignore[no-untyped-call]
        # A file that holds one side alone may leave its name out.
        self._prefix = "" if "embeddings.position_embedding.weight" in names else f"{side}."

    def tensor(self, name: str) -> Tensor:
        tensor: Tensor = self._file.get_tensor(self._prefix + name)
        return tensor.to(self._device, torch.float32)

    def parameters(self, layer: str) -> tuple[Tensor, Tensor]:
        return self.tensor(f"{layer}.weight"), self.tensor(f"{layer}.bias")

    def linear(self, layer: str) -> Linear:
        # Texts are few, and the head has one row for each picture, so a faster layout would not pay.
        return Linear(*self.parameters(layer), may_copy=self._side != "text_model" and "head." not in layer)

    def norm(self, layer: str) -> "_LayerNorm":
        return _LayerNorm(*self.parameters(layer), self.config["layer_norm_eps"])

    def blocks(self) -> list["_Block"]:
        return [_Block(self, f"encoder.layers.{n}") for n in range(self.config["num_hidden_layers"])]


class _LayerNorm:
    def __init__(self, weight: Tensor, bias: Tensor, epsilon: float) -> None:
        self._arguments = (weight.shape, weight, bias, epsilon)

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, *self._arguments)


class _FeedForward:
    """Adds to each token what two layers make of it."""

    def __init__(self, tower: _Tower, name: str, norm: str) -> None:
        self._norm = tower.norm(f"{name}.{norm}")
        self._widen = tower.linear(f"{name}.mlp.fc1")
        self._narrow = tower.linear(f"{name}.mlp.fc2")

    def __call__(self, x: Tensor) -> Tensor:
        return x + self._narrow(self._widen(self._norm(x), gelu=True))


class _Block:
    """Runs one transformer block on N x tokens x channels."""

    def __init__(self, tower: _Tower, name: str) -> None:
        self._heads = tower.heads
        self._norm = tower.norm(f"{name}.layer_norm1")
        self._projections = [tower.linear(f"{name}.self_attn.{part}_proj") for part in "qkv"]
        self._merge = tower.linear(f"{name}.self_attn.out_proj")
        self._feed_forward = _FeedForward(tower, name, "layer_norm2")

    def __call__(self, x: Tensor) -> Tensor:
        normed = self._norm(x)
        queries, keys, values = (
            torch.unflatten(project(normed), 2, (self._heads, -1)).transpose(1, 2)
            for project in self._projections
        )
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        return self._feed_forward(x + self._merge(attended.transpose(1, 2).flatten(2)))


class _AttentionPool:
    """Pools N x tokens x channels into N x channels, by attention from one learnt query.

    Since the query is fixed, it is folded into the keys' weights, and the values are projected after they
    are averaged. So no token needs a key or a value of its own.
    """

    def __init__(self, tower: _Tower) -> None:
        weights = torch.unflatten(tower.tensor("head.attention.in_proj_weight"), 0, (3, tower.heads, -1))
        biases = torch.unflatten(tower.tensor("head.attention.in_proj_bias"), 0, (3, tower.heads, -1))
        query = weights[0] @ tower.tensor("head.probe").flatten() + biases[0]
        # The keys' bias would add the same to each token's logit, which softmax ignores.
        self._to_logits = torch.einsum("hd,hdc->ch", query, weights[1]) / query.shape[1] ** 0.5
        self._value_weight = weights[2]
        self._value_bias = biases[2]
        self._merge = tower.linear("head.attention.out_proj")
        self._feed_forward = _FeedForward(tower, "head", "layernorm")

    def __call__(self, tokens: Tensor) -> Tensor:
        means = (tokens @ self._to_logits).softmax(1).mT @ tokens
        values = torch.einsum("nhc,hdc->nhd", means, self._value_weight) + self._value_bias
        # Under autocast, this keeps the pooled vector in float32.
        return self._feed_forward(self._merge(values.flatten(1)).float())


class SiglipImages:
    """Runs the image side, as a backbone of `ImageEncoder`."""

    def __init__(self, tower: _Tower) -> None:
        self.input_size: tuple[int, int] = (tower.config["image_size"],) * 2
        weight, bias = tower.parameters("embeddings.patch_embedding")
        self._patch_side = weight.shape[-1]
        self._embed = Linear(weight.flatten(1), bias)
        self._positions = tower.tensor("embeddings.position_embedding.weight")
        self._grid_side = self.input_size[0] // self._patch_side
        if len(self._positions) != self._grid_side**2:
            raise ValueError("its positions do not fit its image size")
        self.size = len(bias)
        self._blocks = tower.blocks()
        self._norm = tower.norm("post_layernorm")
        self._pool = _AttentionPool(tower)

    @classmethod
    def load(cls, weights: Weights, device: torch.device) -> Self | None:
        """Load a checkpoint's image side, or return None if it is not a usual SigLIP."""
        saved = weights.config()
        if saved.get("model_type") not in ("siglip", "siglip_vision_model"):
            return None
        folder = Path(weights.folder())
        # With a file or a tensor missing, transformers either copes or says what is wrong.
        with suppress(OSError, ValueError, SafetensorError):
            config = saved.get("vision_config", saved)
            tower = _Tower(str(folder / "model.safetensors"), "vision_model", config, device)
            if _is_usual(tower.config, json.loads((folder / "preprocessor_config.json").read_bytes())):
                return cls(tower)
        return None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Take N x 3 x H x W values from 0 to 1. Return N x D pooled vectors, and the last layer."""
        x = self._patches(images)
        for block in self._blocks:
            x = block(x)
        hidden = self._norm(x)
        return self._pool(hidden), hidden

    def layers(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the pooled vectors, and N x tokens x channels from the embeddings and from each block."""
        layers = [self._patches(images)]
        for block in self._blocks:
            layers.append(block(layers[-1]))
        return self._pool(self._norm(layers[-1])), tuple(layers)

    def pool_each_cell(self, hidden: Tensor) -> Tensor:
        """Return N x rows x columns x D: what pooling would give for each cell of the last layer alone."""
        side = self._grid_side
        return self._pool(hidden.flatten(0, 1)[:, None]).reshape(len(hidden), side, side, -1)

    def _patches(self, images: Tensor) -> Tensor:
        side = self._patch_side
        squares = (2 * images - 1).unfold(2, side, side).unfold(3, side, side)
        return self._positions + self._embed(squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2))


def _is_usual(config: Mapping[str, Any], processor: Mapping[str, Any]) -> bool:
    size = {"height": config["image_size"], "width": config["image_size"]}
    return (
        all(config[key] == _DEFAULTS[key] for key in ("hidden_act", "vision_use_head"))
        and str(processor.get("image_processor_type")).startswith("SiglipImageProcessor")
        and processor.get("size") == size
        and all(processor.get(key, usual) == usual for key, usual in _USUAL_PROCESSOR.items())
    )


class SiglipTexts:
    """Runs the text side of SigLIP 2 on the CPU. Threads may share it."""

    def __init__(self, weights: Weights) -> None:
        from tokenizers import Tokenizer

        folder = Path(weights.folder())
        config = weights.config()["text_config"]
        tower = _Tower(str(folder / "model.safetensors"), "text_model", config, torch.device("cpu"))
        self._vocabulary = tower.tensor("embeddings.token_embedding.weight")
        self._positions = tower.tensor("embeddings.position_embedding.weight")
        self._blocks = tower.blocks()
        self._norm = tower.norm("final_layer_norm")
        self._head = tower.linear("head")
        # Its file asks for padding to the full length.
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(len(self._positions))

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """Return N x D pooled vectors. Words past the model's limit are left out."""
        tokens = torch.tensor([self._tokenizer.encode(text).ids for text in texts])
        x = self._vocabulary[tokens] + self._positions
        for block in self._blocks:
            x = block(x)
        return self._head(self._norm(x[:, -1]))
