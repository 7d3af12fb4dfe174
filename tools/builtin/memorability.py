"""Fits `builtin:memorability` to LNSIM."""

from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.commands import lnsim_store
from clipgist import open_store
from clipgist.models.builtin.base import unit
from clipgist.models.builtin.memorability import kernel
from clipgist.store.vectors import as_array
from tools.builtin.seen import write_seen

DIMENSIONS = 192
# Two photographs that are the usual distance apart have a kernel of exp(-DECAY).
DECAY = 0.5
PENALTIES = np.geomspace(0.03, 3, 9)


def photographs(data: Path, work: Path) -> tuple[np.ndarray, pd.Series]:
    """Each photograph's vector, and its score by its file's name."""
    scores = pd.read_csv(data / "lnsim/scores.csv", index_col="file").memorability
    table = open_store(lnsim_store(data, work)).table("embed", ["video_id", "features"])
    rows = pd.Index(table["video_id"].to_pylist()).get_indexer([Path(name).stem for name in scores.index])
    assert (rows >= 0).all()
    return as_array(table["features"])[rows], scores


def fit(vectors: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Kernel ridge regression, whose penalty is the one with the least leave-one-out error."""
    mean = unit(vectors).mean(axis=0)
    centred = unit(vectors) - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    projection = (axes[:, -DIMENSIONS:] * np.sqrt(DECAY / 2 / variances[-DIMENSIONS:].sum())).astype(
        np.float16
    )
    anchors = (centred @ projection).astype(np.float16)
    values, basis = np.linalg.eigh(kernel(anchors.astype(float), anchors.astype(float)))
    rotated = basis.T @ (scores - scores.mean())

    def weights(penalty: float) -> np.ndarray:
        return basis @ (rotated / (values + penalty))

    penalty = min(PENALTIES, key=lambda one: np.mean((weights(one) / (basis**2 @ (1 / (values + one)))) ** 2))
    tensors = {"mean": mean, "weights": weights(penalty), "bias": np.array([scores.mean()])}
    return {name: one.astype(np.float32) for name, one in tensors.items()} | {
        "projection": np.ascontiguousarray(projection),
        "anchors": anchors,
    }


def build(data: Path, work: Path, out: Path) -> None:
    vectors, scores = photographs(data, work)
    with threadpool_limits(1):
        tensors = fit(vectors, scores.to_numpy())
    (out / "memorability.safetensors").write_bytes(safetensors.numpy.save(tensors))
    write_seen(out / "memorability.seen.json", [data / "lnsim/images" / name for name in scores.index])
