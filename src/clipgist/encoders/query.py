"""Encodes text with the text side of a model of images and text, such as SigLIP or CLIP."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from clipgist.encoders.siglip import SiglipTexts
from clipgist.encoders.weights import EMBED_WEIGHTS, Weights
from clipgist.errors import UsageError


class QueryEncoder:
    """Encodes texts into the space of the same model's pooled image vectors. Threads may share it.

    It stays on the CPU, where the weights are mapped from their file. Only those that a text needs are
    ever read: not the image side, and few rows of the vocabulary.
    """

    def __init__(self, weights: Weights) -> None:
        self._pooled = SiglipTexts(weights) if weights == EMBED_WEIGHTS else _TransformersTexts(weights)

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return an N x D matrix of unit vectors. Words past the model's limit are left out."""
        # A text is too little work to share. On a busy machine, two threads take eight times as long.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            # SigLIP learnt from lower-case text, and case makes no difference to CLIP.
            pooled = self._pooled([text.lower() for text in texts])
        finally:
            torch.set_num_threads(threads)
        return functional.normalize(pooled, dim=1).numpy()


class _TransformersTexts:
    def __init__(self, weights: Weights) -> None:
        if "text_config" not in weights.config():
            raise _no_text_side(weights)
        import transformers

        from clipgist.encoders.pretrained import load

        self._network = load(transformers.AutoModel, weights, dtype=torch.float32, use_safetensors=True)
        if not hasattr(self._network, "get_text_features"):
            raise _no_text_side(weights)
        self._tokenizer = load(transformers.AutoTokenizer, weights)
        self._length = self._network.config.text_config.max_position_embeddings
        self._tokenizing = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> torch.Tensor:
        # SigLIP learnt from text that was padded to its full length, which makes no difference to CLIP.
        with self._tokenizing:
            tokens = self._tokenizer(
                texts, padding="max_length", truncation=True, max_length=self._length, return_tensors="pt"
            )
        return torch.as_tensor(self._network.get_text_features(**tokens).pooler_output)


def _no_text_side(weights: Weights) -> UsageError:
    return UsageError(f"{weights.model} encodes pictures only, so they cannot be compared with text")
