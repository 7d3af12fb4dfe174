"""Holds the code that runs on Ray's workers: decode tasks, and the actors that encode.

A row holds one pickled clip or report. A stage never raises, since Ray would take that for a lost worker.
"""

import logging
import pickle
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import pyarrow as pa

from clipgist.encoders import networks
from clipgist.errors import ClipgistError
from clipgist.extraction.encoding import LanguageModelPool, encode_clips, load_encoders
from clipgist.extraction.guarded import guarded_decode
from clipgist.extraction.spec import Clip, ExtractionSpec
from clipgist.pipeline.failures import keep_to_given_gpus
from clipgist.store.splicing import with_pages
from clipgist.video.process import DecoderProcess

_child = DecoderProcess()

_Encode = Callable[[list[Clip]], list[Clip]]


class Fault(NamedTuple):
    """Carries an error that is no file's doing, and that ends the run."""

    message: str


class Notice(NamedTuple):
    """Carries a worker's warning, for the driver to show."""

    message: str


def pack(items: Iterable[object]) -> pa.Table:
    """Return a block with each item pickled in a row."""
    return pa.table({"item": pa.array([pickle.dumps(item, protocol=5) for item in items], pa.large_binary())})


def unpack(table: pa.Table) -> list[Any]:
    """Return the items of a block."""
    return [pickle.loads(item.as_buffer()) for item in table["item"]] if table.num_rows else []


def decode(batch: pa.Table, *, spec: ExtractionSpec, stall_seconds: float) -> Iterator[pa.Table]:
    """Decode a block of chunks, and yield a block for each clip and for each chunk's result."""
    try:
        for chunk in unpack(batch):
            for item in guarded_decode(_child, chunk, spec, stall_seconds=stall_seconds):
                yield pack([item])
    except Exception:
        yield pack([Fault(f"a decode task failed:\n{traceback.format_exc()}")])


class _Pooled:
    """Is an actor that loads its networks once, and works on the clips among each batch's rows."""

    def __init__(self, role: str, load: Callable[[], _Encode]) -> None:
        self._role = role
        self._fault = None
        self._warnings = SimpleQueue[logging.LogRecord]()
        logging.getLogger("clipgist").addHandler(QueueHandler(self._warnings))
        try:
            keep_to_given_gpus()
            self._work = load()
        except Exception as error:
            self._fault = Fault(f"the {role} could not start: {_explain(error)}")

    def __call__(self, batch: pa.Table) -> pa.Table:
        if self._fault:
            return pack([self._fault])
        try:
            items = unpack(batch)
            encoded = iter(self._work([item for item in items if isinstance(item, Clip)]))
            items = [next(encoded) if isinstance(item, Clip) else item for item in items]
        except Exception as error:
            items = [Fault(f"the {self._role} failed: {_explain(error)}")]
        return pack([*self._notices(), *items])

    def _notices(self) -> Iterator[Notice]:
        with suppress(Empty):
            while True:
                yield Notice(self._warnings.get_nowait().getMessage())


def _explain(error: Exception) -> str:
    """Gives an error that was written for the user as it is, and any other with its traceback."""
    return str(error) if isinstance(error, ClipgistError) else f"\n{traceback.format_exc()}"


class EncodeStage(_Pooled):
    """Runs the encoders. Each call has one thread, since calls side by side waste less than threads do.

    At most `at_once` calls use the encoders. Any others meanwhile turn large rows into Parquet pages.
    """

    def __init__(self, spec: ExtractionSpec, at_once: int = 1) -> None:
        turns = threading.Semaphore(at_once)

        def encode(clips: list[Clip]) -> list[Clip]:
            with turns:
                encoded = encode_clips(clips)
            return [with_pages(clip, spec.features) for clip in encoded]

        def load() -> _Encode:
            networks.use_threads(1)
            load_encoders(spec, "encoder")
            return encode

        super().__init__("encoder", load)


class KeywordStage(_Pooled):
    """Runs a language model, or asks a server of one."""

    def __init__(self, spec: ExtractionSpec, threads: int) -> None:
        def load() -> _Encode:
            pool = LanguageModelPool(spec, threads)
            pool.wait_until_loaded()
            return pool

        super().__init__("keywords' model", load)
