"""Fits the read-out that predicts gaze."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from clipgist.cpus import cores
from clipgist.encoders import networks
from clipgist.encoders.gaze import SIDE, GazeReadout, readout_input
from clipgist.encoders.weights import EMBED_WEIGHTS
from clipgist.video.frames import read_frame_index, read_frames
from clipgist.video.stills import Shape
from tools.builtin import gaze_data
from tools.builtin.seen import write_seen

SHAPE = Shape(224, square=True)
FRAME_SECONDS = 0.5
EPOCHS = 10
BATCH = 8
LEARNING_RATE = 1.5e-3
WEIGHT_DECAY = 0.3
DROPOUT = 0.5
# People keep nearer to the centre in videos than in the photographs that are most of the data.
EXTRA_CENTRE = 0.75


def density(x, y) -> np.ndarray | None:
    """Share fixations, given as fractions of the picture, among their four nearest cells."""
    inside = (x >= 0) & (x < 1) & (y >= 0) & (y < 1)
    cells = np.arange(SIDE)
    across, down = (
        (1 - np.abs(np.clip(np.asarray(axis[inside])[:, None] * SIDE - 0.5, 0, SIDE - 1) - cells)).clip(0)
        for axis in (x, y)
    )
    return down.T @ across / inside.sum() if inside.any() else None


def examples(data: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray | None]]:
    """Each picture to learn from: its file, its pixels and its density of fixations."""
    for name, rows in gaze_data.osie(data, held_out=False).groupby("image"):
        path = data / "osie/images" / name
        index = read_frame_index(str(path))
        [(_, image)] = read_frames(str(path), [0], SHAPE)
        yield path, image, density(rows.x / index.width, rows.y / index.height)
    for name, rows in gaze_data.hevc(data, held_out=False).groupby("video"):
        path = data / "hevc/videos" / name
        index = read_frame_index(str(path))
        times = np.arange(FRAME_SECONDS, index.time_s(-1), FRAME_SECONDS)
        for frame, image in read_frames(str(path), list(map(index.frame_at, times)), SHAPE):
            now_ms = 1000 * index.time_s(frame)
            now = rows[(rows.start_ms <= now_ms) & (now_ms < rows.start_ms + rows.duration_ms)]
            yield path, image, density(now.x / index.width, now.y / index.height)


def tokens_of(images: np.ndarray) -> torch.Tensor:
    """The read-out's input. Each batch gets one thread, so that the count of cores changes nothing."""
    encoder = networks.image_encoder(EMBED_WEIGHTS)

    def encode(start: int) -> torch.Tensor:
        return readout_input(encoder.layers(images[start : start + 4])[1]).half().cpu()

    with ThreadPoolExecutor(cores(), initializer=networks.use_threads, initargs=(1,)) as pool:
        return torch.cat(list(pool.map(encode, range(0, len(images), 4))))


def fit(tokens: torch.Tensor, densities: torch.Tensor) -> GazeReadout:
    """Maximise the fixations' likelihood plus their NSS."""
    networks.use_threads(1)
    torch.manual_seed(0)
    readout = GazeReadout()
    optimiser = torch.optim.AdamW(readout.parameters(), weight_decay=WEIGHT_DECAY)
    steps = EPOCHS * -(-len(tokens) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.15)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(tokens)).split(BATCH):
            kept = (torch.rand(len(batch), 1, tokens.shape[2]) > DROPOUT) / (1 - DROPOUT)
            logs = readout(tokens[batch].float() * kept).flatten(1)
            shares = logs.exp()
            standardised = (shares - shares.mean(1, keepdim=True)) / shares.std(1, keepdim=True)
            optimiser.zero_grad()
            (-(logs + standardised) * densities[batch].flatten(1)).sum(1).mean().backward()
            optimiser.step()
            schedule.step()
    readout.centre.data += EXTRA_CENTRE
    return readout


def build(data: Path, work: Path, out: Path) -> None:
    paths, images, densities = zip(*(one for one in examples(data) if one[2] is not None), strict=True)
    readout = fit(tokens_of(np.array(images)), torch.tensor(np.array(densities), dtype=torch.float32))
    (out / "gaze.safetensors").write_bytes(safetensors.torch.save(readout.state_dict()))
    write_seen(out / "gaze.seen.json", paths)
