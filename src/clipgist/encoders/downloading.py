"""Downloads a model's files from Hugging Face, with their size and a progress bar."""

from collections.abc import Sequence
from typing import Any

from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import tqdm
from rich.filesize import decimal

from clipgist.progress import Progress


def download_missing(model: str, revision: str | None, patterns: Sequence[str]) -> None:
    """Download the files that match some patterns and are not in the cache, the largest last."""
    listed = snapshot_download(model, revision=revision, allow_patterns=list(patterns), dry_run=True)
    sizes = {file.filename: file.file_size or 0 for file in listed if file.will_download}
    if not sizes:
        return
    total = sum(sizes.values())
    with Progress.active() as display:
        display.note(f"Downloading {model}, once: {decimal(total)} into {constants.HF_HUB_CACHE}")
        done = 0
        for name in sorted(sizes, key=sizes.__getitem__):
            hf_hub_download(model, name, revision=revision, tqdm_class=_bar_on(display, done, total))
            done += sizes[name]


def _bar_on(display: Progress, before: int, total: int) -> type[tqdm]:
    """Return a class of bar that reports one file's bytes to a display, in place of drawing itself."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            done = before + int(self.n)
            display.part(f"Downloaded {decimal(done)} of {decimal(total)}", done / total)

    return Bar
