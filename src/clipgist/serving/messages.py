"""Defines the messages between the deployments, and how an upload gets from the API to a decoder."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import IO, Any, Literal, NamedTuple, Self

import ray

from clipgist.extraction.spec import Clip
from clipgist.models.scores import ScoreOptions

Output = Literal["score", "attention", "pictures", "png", "mp4"]

_CHUNK_BYTES = 8 << 20
_PLAIN = ScoreOptions()


class Answer(NamedTuple):
    """Holds a decoder's finished response, and the length of the video that it scored."""

    body: bytes
    media_type: str
    footage_seconds: float


class UploadNotLocalError(Exception):
    """The decoder is on another node than the file, and needs its bytes."""


@dataclass(frozen=True)
class Upload:
    """Is a handle on an uploaded video, which can be sent to another process.

    The file has no name in any folder, so it is gone when its process ends, however that happens.

    Attributes:
        node: The id of the Ray node that holds the file.
        path: The file's path under /proc on that node.
        chunks: References to its bytes in Ray's object store, once they have been put there.
    """

    node: str
    path: str
    chunks: list[Any] | None = None

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        """Return a handle on an open file of this process. It is valid while the file stays open."""
        return cls(ray.get_runtime_context().get_node_id(), path_of(file))

    def with_bytes(self) -> Self:
        """Put the file into Ray's object store, and return a handle that works on any node."""
        with open(self.path, "rb") as file:
            chunks = [ray.put(chunk) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b"")]
        return replace(self, chunks=chunks)

    @asynccontextmanager
    async def here(self) -> AsyncIterator[str]:
        """Yield a path at which this node can read the video.

        Raises:
            UploadNotLocalError: If the file is on another node and `with_bytes` has not been called.
        """
        if self.chunks is None:
            if self.node != ray.get_runtime_context().get_node_id():
                raise UploadNotLocalError
            with open(self.path, "rb") as original:
                yield path_of(original)
            return
        with tempfile.TemporaryFile() as copy:
            for chunk in self.chunks:
                await asyncio.to_thread(copy.write, await chunk)
            copy.flush()
            yield path_of(copy)


def path_of(file: IO[bytes]) -> str:
    """Return a path by which this node's other processes can open a file of ours that has no name."""
    return f"/proc/{os.getpid()}/fd/{file.fileno()}"


class ScoreRequest(NamedTuple):
    """Asks a decoder for one output of one model, about a video that has this `name` for display."""

    name: str
    model: str
    output: Output
    options: ScoreOptions = _PLAIN


class ClipRequest(NamedTuple):
    """Asks the encoder for one clip's rows."""

    model: str
    clip: Clip
    options: ScoreOptions
    cost: float
    """The estimated seconds of CPU of its whole video. The cheapest video's clips go first."""
    is_alone: bool
    """Whether it may take all the threads, which wastes CPU but ends sooner."""
