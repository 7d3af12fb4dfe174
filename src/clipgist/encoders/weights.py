"""Names and downloads pretrained weights, pinned to a revision so that a store's features never drift."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from clipgist.errors import ClipgistError

_ENDS_BYTES = 1 << 20
_SINGLE = "model.safetensors"
# No pickle and no code.
_SAFE_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "model*.safetensors"]


class Weights(NamedTuple):
    """Names one version of a pretrained network."""

    model: str
    """A name on Hugging Face, or a folder."""
    revision: str | None
    """A commit, or a folder's checksum. None where a server holds the weights."""

    @classmethod
    def latest(cls, model: str) -> Self:
        """Pin a model that the user names, as it is now."""
        if os.path.isdir(folder := os.path.expanduser(model)):
            return cls(os.path.realpath(folder), _checksum(folder))
        pinned = _PINNED.get(model)
        return cls(model, pinned or Path(cls(model, None).fetch("config.json")).parent.name)

    def fetch(self, name: str = _SINGLE) -> str:
        """Return the path of one of its files, which is downloaded if it is not in the cache."""
        from huggingface_hub import hf_hub_download

        if os.path.isabs(self.model):
            return os.path.join(self.folder(), name)
        with self._downloading():
            return hf_hub_download(self.model, name, revision=self.revision)

    def folder(self) -> str:
        """Return a local folder with its configuration and safetensors, which are downloaded if need be."""
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        from clipgist.encoders.downloading import download_missing

        if not os.path.isabs(self.model):
            disable_progress_bars()
            with self._downloading():
                if not self._is_cached():
                    download_missing(self.model, self.revision, _SAFE_FILES)
                return snapshot_download(self.model, revision=self.revision, allow_patterns=_SAFE_FILES)
        if not os.path.isdir(self.model):
            raise ClipgistError(f"the folder {self.model}, which holds a network's weights, is not here")
        if self.revision not in (None, _checksum(self.model)):
            raise ClipgistError(f"the weights in {self.model} have changed since the features were made")
        return self.model

    def config(self) -> dict[str, Any]:
        """Read the model's config.json, without downloading its weights."""
        path = self.fetch("config.json")
        try:
            return dict(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ClipgistError(f"{self.model} has no config.json that can be read: {error}") from error

    def size_bytes(self) -> int:
        """Return the size of the weights' files, without downloading them."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if os.path.isabs(self.model):
            return sum(path.stat().st_size for path in Path(self.folder()).glob("model*.safetensors"))
        if isinstance(cached := try_to_load_from_cache(self.model, _SINGLE, revision=self.revision), str):
            return os.path.getsize(cached)
        with suppress(ClipgistError):  # A large model is in shards, with an index.
            return int(
                json.loads(Path(self.fetch(f"{_SINGLE}.index.json")).read_bytes())["metadata"]["total_size"]
            )
        with self._downloading():
            return hf_hub_download(self.model, _SINGLE, revision=self.revision, dry_run=True).file_size or 0

    def _is_cached(self) -> bool:
        from huggingface_hub import try_to_load_from_cache

        names = (_SINGLE, f"{_SINGLE}.index.json")
        return any(
            isinstance(try_to_load_from_cache(self.model, name, revision=self.revision), str)
            for name in names
        )

    @contextmanager
    def _downloading(self) -> Iterator[None]:
        from huggingface_hub.errors import DryRunError

        try:
            yield
        except Exception as error:
            name = (
                "name" if "/" in self.model else "name, which usually has an owner as in openai/whisper-tiny,"
            )
            cause = error.__cause__ if isinstance(error, DryRunError) else error
            size = f" ({_SIZES[self]})" if self in _SIZES else ""
            revision = f" --revision {self.revision}" if self.revision else ""
            raise ClipgistError(
                f"cannot get the weights of {self.model} from Hugging Face: {cause}\n"
                f"Check the {name} and the network, or set HF_HOME to a cache that holds them. "
                f"To fill one{size} on a machine with a network, run: hf download {self.model}{revision}"
            ) from error


def packaged(name: str) -> Path:
    """Return the path of a file of the built-in models, which come inside the package."""
    return Path(__file__).parent.parent / "weights" / name


def _checksum(folder: str) -> str:
    """Hash each file's size and ends, which is quick for a model of any size."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _SAFE_FILES for path in Path(folder).glob(pattern)}):
        with path.open("rb") as file:
            digest.update(f"{path.name} {path.stat().st_size}".encode() + file.read(_ENDS_BYTES))
            file.seek(max(path.stat().st_size - _ENDS_BYTES, 0))
            digest.update(file.read())
    return digest.hexdigest()[:16]


GIST_WEIGHTS = Weights("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa")
GRID_WEIGHTS = Weights("timm/resnet50_clip.openai", "ec3d92cf63a5f9d591f0d611b736895966c73076")
TEXT_WEIGHTS = Weights("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
SMALL_VLM = Weights("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "9cda5c165b28c68a52e9bb542d2b89f0f6963709")
EMBED_WEIGHTS = Weights("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
VGGISH = Weights("vggish", "10086976")
"""The revision is the start of the released file's SHA-256."""
_PINNED = dict([GIST_WEIGHTS, EMBED_WEIGHTS, SMALL_VLM])
_SIZES = {EMBED_WEIGHTS: "1.5 GB"}

RESNET_CHANNELS = 2048
RESNET_CELLS = 7
"""The side of ResNet-50's last grid."""
TEXT_SIZE = 384
VGGISH_SIZE = 128


def images_at_once(*, on_gpu: bool) -> int:
    """Return the images in one forward pass. A CPU is fastest on batches that stay in its cache."""
    return 32 if on_gpu else 4
