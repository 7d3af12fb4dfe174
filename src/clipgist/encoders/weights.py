"""Pretrained weights, pinned to a revision so that a store's features never drift."""

from typing import NamedTuple

from clipgist.errors import ClipgistError


class Weights(NamedTuple):
    model: str
    revision: str

    def fetch(self) -> str:
        """The local file, downloaded from Hugging Face if it is not in the cache."""
        from huggingface_hub import hf_hub_download

        try:
            return hf_hub_download(self.model, "model.safetensors", revision=self.revision)
        except Exception as error:
            raise ClipgistError(
                f"cannot get the weights of {self.model} from Hugging Face: {error}\n"
                "Check the network, or set HF_HOME to a cache that holds them."
            ) from error


GIST_WEIGHTS = Weights("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa")
GIST_SIZE = 2048
