"""Stores whose features are made up, with a known relation to their labels. For tests and benchmarks."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from clipgist import add_labels, train
from clipgist.encoders.weights import GRID_WEIGHTS
from clipgist.extraction.spec import CLIPS
from clipgist.features.base import Feature, steps_of
from clipgist.features.embed import Embed
from clipgist.features.frames import Frames
from clipgist.features.gist import Gist
from clipgist.inputs.identity import InputFile
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import card_for
from clipgist.store.rows import clip_columns
from clipgist.store.writer import open_writer
from clipgist.video.spans import ClipGrid, microseconds

_ROWS_A_PART, _GRIDS_A_PART, _DRIFTS = 2048, 128, 400


def drift(random: np.random.Generator, steps: int, size: int, slowness: float) -> np.ndarray:
    """Smooth noise of about unit variance."""
    noise = gaussian_filter1d(random.normal(size=(steps, size)), slowness, axis=0)
    return noise * np.sqrt(2 * np.sqrt(np.pi) * slowness)


def info(name: str, seconds: float, values: Sequence[float], **more: object) -> dict:
    """In yt-dlp's layout."""
    step = seconds / len(values)
    bins = [{"start_time": n * step, "end_time": (n + 1) * step, "value": v} for n, v in enumerate(values)]
    return {
        "id": name,
        "title": f"Walk {name}",
        "duration": seconds,
        "view_count": 1000,
        "heatmap": bins,
    } | more


def made_up_infos(count: int, seconds: float, seed: int = 0) -> list[dict]:
    random = np.random.default_rng(seed)
    curves = drift(random, 100, count, 2).T
    return [
        info(f"v{seed}-{n:02d}", seconds, ((c - c.min()) / np.ptp(c)).tolist(), view_count=1000 * (n + 1))
        for n, c in enumerate(curves)
    ]


def write_store(
    path: Path, infos: Iterable[dict], *, signal: float, windows: Sequence[str] = ("full",), seed: int = 0
) -> Path:
    """A labelled store. Each clip's features drift slowly, plus `signal` times its heat in one direction."""
    world, random, files = np.random.default_rng(0), np.random.default_rng(seed + 1), []
    mixing, direction = world.normal(size=(_DRIFTS, 2048)) / np.sqrt(_DRIFTS), world.normal(size=2048)
    (sidecars := path.with_name(path.name + "-videos")).mkdir(parents=True)
    with open_writer(str(path), card_for(ExtractSettings(sources="-", out="-")), print) as writer:
        writer.put_variant("gist", Gist())
        for one in infos:
            name, seconds, bins = one["id"], one["duration"], one["heatmap"]
            (sidecars / f"{name}.info.json").write_text(json.dumps(one))
            files.append(InputFile(name, name, str(sidecars / f"{name}.mp4"), "0-0"))
            starts = np.arange(0, seconds - 9.5 + 1e-9, 5)
            centres = [(b["start_time"] + b["end_time"]) / 2 for b in bins]
            heat = np.interp(starts + 5, centres, [b["value"] for b in bins])
            look = drift(random, len(starts), _DRIFTS, max(len(starts) / 100, 2)) @ mixing
            look += signal * heat[:, None] * direction
            clips = [
                {
                    "video_id": name,
                    "clip_id": f"{name}@{s:.3f}",
                    "start_s": s,
                    "end_s": s + 10,
                    "file_id": name,
                }
                | {
                    "clip_number": n,
                    "frame_count": 300,
                    "scene_cut": n % 20 == 7,
                    "dark": False,
                    "covered": False,
                }
                for n, s in enumerate(starts.tolist())
            ]
            gist = [
                clip
                | {"window": w, "features": (1 + 0.3 * (row + 0.1 * random.normal(size=2048))).astype("f4")}
                for clip, row in zip(clips, look, strict=True)
                for w in windows
            ]
            for start in range(0, len(gist), _ROWS_A_PART):
                writer.commit({"gist": gist[start : start + _ROWS_A_PART]})
            video = {
                "video_id": name,
                "file_id": name,
                "status": "ok",
                "duration_s": seconds,
                "lost_clips": [],
            }
            writer.commit({"clips": clips, "videos": [video]})
        writer.put_inputs(files)
    add_labels(path)
    return path


def write_curve_store(
    path: Path, curves: Sequence[np.ndarray], vectors: Sequence[np.ndarray], name: str = "v"
) -> Path:
    """A store of 2 s clips with a replay curve and `embed` vectors for each video.

    The curves are squeezed into 0 to 1 alike. Vectors of 768 values pass for the default encoder's.
    """
    size = vectors[0].shape[1]
    feature = Embed() if size == Embed().size else Embed("made-up", None, size=size)
    names = [f"{name}{number:02d}" for number in range(len(curves))]
    path.mkdir()
    store = write_embed_store(
        path / "store", feature, zip(names, vectors, strict=True), clip_seconds=2, stride_seconds=2
    )
    for video, curve in zip(names, curves, strict=True):
        values = (0.5 + curve / 30).clip(0, 1).tolist()
        (path / f"{video}.info.json").write_text(json.dumps(info(video, 2 * len(curve), values, title=None)))
    add_labels(store)
    return store


def write_grid_store(
    path: Path, scores: Sequence[float], *, frames: int = 2, seed: int = 0, copies: int = 1
) -> list[tuple]:
    """Videos v000, v001 and so on of one clip each, with made-up grids and these scores.

    One cell of each holds a thing whose look follows the score, and the rest look as they like.
    Each video has a gist of its own, without which all would pass for the same footage.
    With `copies`, that many videos in a row are one. Gives each thing's frame and cell.
    """
    random, files, places = np.random.default_rng(seed), [], []
    scores = np.repeat(scores, copies).tolist()
    scenes = np.random.default_rng((seed, 1))
    ground, thing, look = np.random.default_rng(0).normal(size=(3, 2048))
    with open_writer(str(path), card_for(ExtractSettings(sources="-", out="-")), print) as writer:
        writer.put_variant("gist", Gist())
        writer.put_variant("frames", Frames(*GRID_WEIGHTS, frames))
        tables = defaultdict(list)
        for number, score in enumerate(scores):
            name = f"v{number:03d}"
            if number % copies == 0:
                grids = ground + 0.5 * random.normal(size=(frames, 49, 1)) * look
                scene = scenes.uniform(size=2048).astype("f4")
                place = (random.integers(frames), random.integers(49))
                grids[place] = thing + (2 * score - 1) * look
            places.append(place)
            files.append(InputFile(name, name, str(path.with_name(f"{name}.mp4")), "0-0"))
            clip = {"video_id": name, "file_id": name, "clip_id": f"{name}@0.000", "clip_number": 0}
            clip |= {"start_s": 0, "end_s": 3}
            tables["clips"].append(clip | {"frame_count": 75, "scene_cut": False, "covered": False})
            tables["gist"].append(clip | {"window": "full", "features": scene})
            tables["frames"] += [
                clip | {"position": n, "features": grid.ravel().astype("f2")} for n, grid in enumerate(grids)
            ]
            if len(tables["frames"]) >= _GRIDS_A_PART or number == len(scores) - 1:
                writer.commit(tables)
                tables.clear()
        writer.put_inputs(files)
    rows = [f"{file.video_id}.mp4,{score}" for file, score in zip(files, scores, strict=True)]
    (table := path.with_name(f"{path.name}.csv")).write_text("\n".join(["file,score", *rows]))
    add_labels(path, table)
    return places


def write_embed_store(
    path: Path,
    feature: Feature,
    videos: Iterable[tuple[str, np.ndarray]],
    *,
    clip_seconds: float = 10,
    stride_seconds: float = 5,
    rows_a_part: int = _ROWS_A_PART,
) -> Path:
    """A store of `embed` for videos that have no files. Each is a name, and a vector for each step."""
    settings = ExtractSettings(sources="-", out="-", clip_seconds=clip_seconds, stride_seconds=stride_seconds)
    grid = ClipGrid.from_seconds(clip_seconds, stride_seconds)
    step_seconds = steps_of(feature).length / 1e6
    files = []
    with open_writer(str(path), card_for(settings), print) as writer:
        writer.put_variant("embed", feature)
        for name, vectors in videos:
            files.append(file := InputFile(name, name, str(path.with_name(f"{name}.mp4")), "0-0"))
            duration = microseconds(len(vectors) * step_seconds)
            clips = [
                clip_columns(file, number, grid.span(number, duration)) for number in grid.indices(duration)
            ]
            frames = [
                {"video_id": name, "file_id": name, "step": step, "time_s": (step + 0.5) * step_seconds}
                | {"features": vector}
                for step, vector in enumerate(vectors.astype("f4"))
            ]
            for start in range(0, len(frames), rows_a_part):
                writer.commit({"embed": frames[start : start + rows_a_part]})
            writer.commit({CLIPS: clips})
        writer.put_inputs(files)
    return path


def made_up_model(folder: Path):
    """A ridge model in `folder`/model. It scores real features, though it means nothing by it."""
    store = write_store(folder / "store", made_up_infos(5, 100), signal=1)
    return train(store, folder / "model", progress=False)
