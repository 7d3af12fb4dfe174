"""Which moments of a video people replay and remember."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipgist.errors import ClipgistError, UsageError
    from clipgist.pipeline.extraction import extract
    from clipgist.store.reader import open_store

__all__ = ["ClipgistError", "UsageError", "extract", "open_store"]

_HOMES = {
    "ClipgistError": "errors",
    "UsageError": "errors",
    "extract": "pipeline.extraction",
    "open_store": "store.reader",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `clipgist --help` and the decoder's process start quickly.
    if name not in _HOMES:
        raise AttributeError(f"module 'clipgist' has no attribute {name!r}")
    return getattr(import_module(f"clipgist.{_HOMES[name]}"), name)
