"""The floors: the least that each feature could cost in Python, with no checks and no output.

Each imports only what it needs, since a command's floor is timed as a command too.
Usage: python -m benchmarks.timings.floors NAME INPUT
"""

import io
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, product
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
QUERY = "a red car"
SEGMENTS = 5
EPOCHS = 2
_BATCH = 4


def run(floor: Callable[[str], None], source: Path) -> None:
    """Run a floor in this process, and leave PyTorch's count of threads as it was."""
    import torch

    threads = torch.get_num_threads()
    floor(str(source))
    torch.set_num_threads(threads)


def gist(source: str) -> None:
    """Decode every frame, and put one blank image for each clip through ResNet-50."""
    _decode_and_encode(source, _resnet, _clips, "DEFAULT")


def frames(source: str) -> None:
    """Decode the key frames, and put a few blank images for each clip through CLIP's ResNet-50."""
    _decode_and_encode(source, _clip_resnet, lambda seconds: SEGMENTS * _clips(seconds), "NONKEY")


def embed(source: str) -> None:
    """Decode the key frames, and put a blank image for each 2 s through SigLIP 2."""
    _decode_and_encode(source, _siglip, lambda seconds: max(round(seconds / 2), 1), "NONKEY")


def query(source: str) -> None:
    """Do as `embed` does, and encode a text."""
    embed(source)
    _text_vector()


def reel(source: str) -> None:
    """Do as `embed` does, and encode the video's opening with a reel's length and settings."""
    import av

    from clipgist.editing.reel import X264_OPTIONS

    embed(source)
    with av.open(source) as container, av.open(io.BytesIO(), "w", format="mp4") as output:
        given = container.streams.video[0]
        stream = output.add_stream("libx264", given.average_rate, dict(X264_OPTIONS))
        stream.width, stream.height = given.width, given.height
        stream.thread_type = given.thread_type = "AUTO"
        for frame in islice(container.decode(given), round(reel_seconds(source) * given.average_rate)):
            frame.pict_type = av.video.frame.PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def reel_seconds(source: str | Path) -> float:
    """Return the length of the reel that is asked for: a third of the video, and at least 4 s."""
    return max(round(_seconds(source) / 3), 4)


def multiply(store: str) -> None:
    """Read the vectors, and multiply them by one vector."""
    vectors = _vectors(store)
    vectors @ vectors[0]


def search(store: str) -> None:
    """Read the vectors, and multiply them by a text's."""
    _vectors(store) @ _text_vector()


def train(store: str) -> None:
    """Make five held-out fits and a last one with scikit-learn's Ridge, at one penalty."""
    import pandas as pd
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold, cross_val_predict

    vectors = _vectors(store)
    labels = pd.read_parquet(f"{store}/labels")
    cross_val_predict(Ridge(), vectors, labels["heat"], groups=labels["video_id"], cv=GroupKFold())
    Ridge().fit(vectors, labels["heat"])


def fit(store: str) -> None:
    """Train the attention network on the same share of the videos, from grids that are all in memory."""
    import torch

    from clipgist.models.neural.attention import AttentionNetwork
    from clipgist.models.settings import Architecture

    network = AttentionNetwork(Architecture())
    grids = torch.from_numpy(_vectors(store, "frames")).reshape(-1, SEGMENTS, 49, 2048)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(grids) * 7 // 10).split(16):
            optimizer.zero_grad()
            network(grids[batch]).scores.square().mean().backward()
            optimizer.step()


def keys(store: str) -> None:
    """Read the tables of videos, clips and labels."""
    import pyarrow.parquet as pq

    for table in ("videos", "clips", "labels"):
        pq.read_table(f"{store}/{table}")


def _decode_and_encode(source: str, load: Callable, images_in: Callable[[float], int], skip: str) -> None:
    """Decode a file or a folder on all cores while the network loads, and then run it on all cores."""
    import numpy as np

    files = sorted(Path(source).glob("*.mp4")) or [Path(source)]
    parts = -(-CORES // len(files))
    with ThreadPoolExecutor(1) as loader, ThreadPoolExecutor(CORES) as pool:
        loading = loader.submit(load)
        list(pool.map(lambda job: _decode(*job, parts, skip), product(range(parts), files)))
        count = images_in(_seconds(files[0])) * len(files)
        batches = min(-(-count // (_BATCH * CORES)) * CORES, count)
        encode = partial(_on_one_thread, loading.result())
        list(pool.map(encode, np.array_split(np.zeros((count, 224, 224, 3), np.uint8), batches)))


def _on_one_thread(network: Callable, images) -> None:
    import torch

    torch.set_num_threads(1)
    network(images)


def _decode(part: int, path: Path, parts: int, skip: str) -> None:
    import av

    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        stream.codec_context.skip_frame = skip
        start, stop = (stream.duration * edge // parts for edge in (part, part + 1))
        container.seek(start, stream=stream)
        for frame in container.decode(stream):
            if frame.pts >= stop:
                break


def _seconds(source: str | Path) -> float:
    import av

    with av.open(str(source)) as container:
        return container.duration / av.time_base


def _clips(seconds: float) -> int:
    return max(int((seconds - 9.5) // 5) + 1, 1)


def _resnet() -> Callable:
    from clipgist.encoders import networks

    network = networks.resnet()
    return lambda images: network(images.astype("f2"))


def _clip_resnet() -> Callable:
    from clipgist.encoders import networks
    from clipgist.encoders.weights import GRID_WEIGHTS

    return networks.clip_resnet(GRID_WEIGHTS)


def _siglip() -> Callable:
    from clipgist.encoders import networks
    from clipgist.encoders.weights import EMBED_WEIGHTS

    return partial(networks.image_encoder(EMBED_WEIGHTS).encode, cells=False)


def _text_vector():
    from clipgist.encoders import networks
    from clipgist.encoders.weights import EMBED_WEIGHTS

    return networks.query_encoder(EMBED_WEIGHTS).encode([QUERY])[0]


def _vectors(store: str, table: str = "embed"):
    import pyarrow.parquet as pq

    column = pq.read_table(f"{store}/{table}", columns=["features"])["features"]
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
