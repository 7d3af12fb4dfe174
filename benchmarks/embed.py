"""`embed` and the built-in model beside a script of torchcodec and transformers, as ratios from one run.

The script takes the same frames and runs the same encoder in float32. It is run both as one process on
every core and as a process for each core, and the faster counts. Loading and imports are timed apart.
A shared machine's speed wanders, so the methods take several turns.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import footage
from clipgist.cpus import cores
from clipgist.encoders.weights import EMBED_WEIGHTS
from clipgist.synthetic.footage import write_walk
from tools.isolation import isolated

STEP_SECONDS = 2
SIDE = 224
BATCH = 8


@cache
def script_network(folder: str):
    import torch
    from transformers import AutoImageProcessor, SiglipVisionModel, logging

    logging.set_verbosity_error()  # It would list each weight of the text side as unexpected.
    logging.disable_progress_bar()
    network = SiglipVisionModel.from_pretrained(folder, dtype=torch.float32).eval()
    return AutoImageProcessor.from_pretrained(folder), network


def script_frames(path: str, threads: int):
    """The frame in the middle of each step, which the decoder shrinks. It does not scan the file first."""
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    shrink = [Resize((SIDE, SIDE))]
    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=threads, transforms=shrink)
    times = np.arange(STEP_SECONDS / 2, decoder.metadata.duration_seconds, STEP_SECONDS)
    return decoder.get_frames_played_at(times.tolist()).data


def script_decoding(path: str, threads: int) -> int:
    return len(script_frames(path, threads))


def script(folder: str, path: str, threads: int) -> int:
    import torch

    torch.set_num_threads(threads)
    processor, network = script_network(folder)
    with torch.inference_mode():
        batches = script_frames(path, threads).split(BATCH)
        inputs = (processor(batch, do_resize=False, return_tensors="pt") for batch in batches)
        return sum(len(network(**one).pooler_output) for one in inputs)


def our_decoding(path: str, threads: int, *, fingerprints: bool) -> int:
    from clipgist.extraction.decoding import decode_chunk
    from clipgist.extraction.spec import CLIPS, ExtractionSpec, Output, VideoChunk
    from clipgist.features.embed import Embed
    from clipgist.video.spans import ClipGrid

    outputs = (Output(CLIPS), Output("embed"))
    grid = ClipGrid.from_seconds(10, 5)
    spec = ExtractionSpec(grid, outputs, {"embed": Embed()}, fingerprints=fingerprints)
    *clips, _ = decode_chunk(VideoChunk("", path, threads=threads), spec)
    return sum(len(clip.inputs["embed"].frames) for clip in clips)


def our_encoding(frames: int) -> int:
    from clipgist.encoders import networks

    encoder = networks.image_encoder(EMBED_WEIGHTS)
    images = np.random.default_rng(0).integers(256, size=(frames, SIDE, SIDE, 3), dtype=np.uint8)
    batches = np.array_split(images, cores() * -(-frames // (BATCH * cores())))
    with ThreadPoolExecutor(cores(), initializer=partial(networks.use_threads, 1)) as pool:
        return sum(pool.map(lambda batch: len(encoder.encode(batch, cells=False)[0]), batches))


def timed(work: Callable[[], int], frames: int) -> float:
    began = time.perf_counter()
    done = work()
    seconds = time.perf_counter() - began
    if done != frames:
        raise SystemExit(f"a method took {done} frames, and not {frames}")
    return seconds


def command_seconds(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - began


def extract(source: Path) -> tuple[float, int]:
    """The whole command's time, and the frames that it stored."""
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as store:
        options = ("--out", store, "--features", "embed")
        seconds = command_seconds("clipgist", "extract", source, *options)
        return seconds, pq.read_table(f"{store}/embed", columns=["time_s"]).num_rows


class Workers:
    """Holds a process for each core, in which functions of (path, threads) are timed once they are warm."""

    def __init__(self, stack: ExitStack, tiny: Path) -> None:
        self._tiny = str(tiny)
        context = get_context("spawn")
        self._pools = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in range(cores())]

    def side_by_side(self, method: Callable[[str, int], int], files: Sequence[str], frames: int) -> float:
        def run(paths: Sequence[str]) -> int:
            calls = [self._pools[n % cores()].submit(method, path, 1) for n, path in enumerate(paths)]
            return sum(call.result() for call in calls)

        run([self._tiny] * cores())
        return timed(partial(run, files), frames)

    def one_by_one(self, method: Callable[[str, int], int], files: Sequence[str], frames: int) -> float:
        def run(paths: Sequence[str]) -> int:
            return sum(self._pools[0].submit(method, path, cores()).result() for path in paths)

        run([self._tiny])
        return timed(partial(run, files), frames)


def measure(folder: Path, tiny: Path, workers: Workers, start_up: float) -> dict[str, float]:
    import clipgist

    files = sorted(map(str, folder.iterdir()))
    whole, frames = extract(folder)
    model = clipgist.load_model()
    model.score(tiny)
    peer = partial(script, EMBED_WEIGHTS.folder())
    side_by_side = workers.side_by_side(peer, files, frames)
    scoring = timed(lambda: sum(len(model.score(path).filler) for path in files), frames)
    one_by_one = workers.one_by_one(peer, files, frames)
    decoding = partial(workers.side_by_side, files=files, frames=frames)
    return {
        "The script of torchcodec and transformers": min(side_by_side, one_by_one),
        "`clipgist extract --features embed`": whole - start_up,
        "`Model.score`": scoring,
        "Decoding alone, by torchcodec": decoding(script_decoding),
        "Decoding alone, for `extract`": decoding(partial(our_decoding, fingerprints=True)),
        "Decoding alone, for `score`": decoding(partial(our_decoding, fingerprints=False)),
        "clipgist's encoder alone": timed(partial(our_encoding, frames), frames),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", nargs="?", type=Path, help="a video to make footage of; else a drawn street"
    )
    parser.add_argument("--sizes", nargs="+", choices=footage.SIZES, default=list(footage.SIZES))
    parser.add_argument("--seconds", type=int, default=60, help="of footage for each core, in tens")
    parser.add_argument("--turns", type=int, default=2, help="for each method, whose least time counts")
    options = parser.parse_args(arguments)
    excerpts = {size: footage.excerpt(size, options.source) for size in options.sizes}
    folder = EMBED_WEIGHTS.folder()
    with tempfile.TemporaryDirectory(dir=footage.CACHE) as name, ExitStack() as stack:
        work = Path(name).resolve()
        write_walk(tiny := work / "tiny.mp4", seconds=STEP_SECONDS, size=(64, 36))
        call = f"from benchmarks.embed import script; script({folder!r}, {str(tiny)!r}, {cores()})"
        script_start_up = command_seconds(sys.executable, "-c", call)  # This also fills the caches.
        score_start_up = command_seconds("clipgist", "score", tiny)
        start_up = min(extract(tiny)[0] for _ in range(2))  # The first may fill caches.
        workers = Workers(stack, tiny)
        columns = {}
        for size, excerpt in excerpts.items():
            video = footage.looped(excerpt, work / f"{size}.mp4", options.seconds)
            videos = work / size
            videos.mkdir()
            for number in range(cores()):
                # Files that are the same to the byte could be taken for one.
                (videos / f"{number}.mp4").write_bytes(
                    video.read_bytes() + bytes([0, 0, 0, 9, *b"free", number % 256])
                )
            turns = [measure(videos, tiny, workers, start_up) for _ in range(options.turns)]
            columns[size] = {row: min(turn[row] for turn in turns) for row in turns[0]}
    hours = cores() * options.seconds / 3600
    last = options.sizes[-1]
    print(f"| {60 * hours:.3g} minutes of video | {' | '.join(columns)} | An hour of {last} |")
    print("|---" * (len(columns) + 2) + "|")
    for row, seconds in columns[last].items():
        cells = [
            f"{times[row]:.1f} s ({next(iter(times.values())) / times[row]:.2f}x)"
            for times in columns.values()
        ]
        print(f"| {row} | {' | '.join(cells)} | {seconds / hours / 60:.1f} min |")
    print(
        "\nIn brackets is each speed as a multiple of the script's. The table leaves out start-up, which is "
        f"the time for a video of one step: {script_start_up:.1f} s for the script, {start_up:.1f} s for "
        f"`clipgist extract` and {score_start_up:.1f} s for `clipgist score`."
    )


if __name__ == "__main__":
    with isolated():
        main()
