"""What runs on the workers: decode tasks and encoder actors.

A row holds one pickled clip or report. A stage never raises, since Ray would take that for a lost worker.
"""

import pickle
import traceback
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from clipgist.features.child import Child
from clipgist.features.encoding import encode_clips
from clipgist.features.guarded import guarded_decode
from clipgist.features.work import Clip, Recipe

_child = Child()


class Fault(NamedTuple):
    """An error that is no file's doing, and that ends the run."""

    message: str


def pack(items: Iterable[object]) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item, protocol=5) for item in items], pa.large_binary())})


def unpack(table: pa.Table) -> list[Any]:
    return [pickle.loads(item.as_buffer()) for item in table["item"]] if table.num_rows else []


def decode(batch: pa.Table, *, recipe: Recipe, stall_seconds: float) -> Iterator[pa.Table]:
    try:
        for piece in unpack(batch):
            for item in guarded_decode(_child, piece, recipe, stall_seconds=stall_seconds):
                yield pack([item])
    except Exception:
        yield pack([Fault(f"a decode task failed:\n{traceback.format_exc()}")])


class Encode:
    """Each of an actor's calls runs on one thread. Calls side by side waste less than threads within one."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size, self._fault = batch_size, None
        try:
            import torch

            from clipgist.encoders.gist import GistEncoder

            torch.set_num_threads(1)
            self._encoder = GistEncoder()
        except Exception as error:
            self._fault = Fault(f"the encoder could not start: {error}")

    def __call__(self, batch: pa.Table) -> pa.Table:
        if self._fault:
            return pack([self._fault])
        try:
            items = unpack(batch)
            encode_clips(
                (item for item in items if isinstance(item, Clip)), self._encoder, batch_size=self._batch_size
            )
        except Exception:
            return pack([Fault(f"the encoder failed:\n{traceback.format_exc()}")])
        return pack(items)
