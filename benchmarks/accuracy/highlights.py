"""`builtin:highlights` on TVSum."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import tvsum
from benchmarks.accuracy.commands import clipgist, tvsum_store
from benchmarks.accuracy.results import Table, mean_row

METHOD = """\
TVSum (Song and others, CVPR 2015) has 50 videos, in which 20 people rated every 2 s for importance. The
copy that was measured has 3 frames a second at 224x224 pixels. `clipgist extract` and `clipgist predict`
score each video. The measure is Kendall's tau, which is 1 if the scores put a video's moments in the same
order as a rater did, and 0 if the two orders are unrelated. As in published work, it is taken against each
rater and then averaged.

The model's prompts were chosen on 25 of the videos, called the `dev` half. The other 25, the `test` half,
played no part in any choice. "Position alone" is a baseline that never sees the picture. It gives each
moment the mean rating that the `dev` videos have at the same share of their length."""


def predicted(store: Path, out: Path, *options) -> pd.DataFrame:
    clipgist("predict", store, "--model", "builtin:highlights", "--out", out, *options)
    return pd.read_parquet(out)


def with_titles(data: Path, store: Path, copy: Path) -> Path:
    """A copy of the store that knows each video's title, which comes with a table of labels."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy)
    table = copy.with_suffix(".csv")
    pd.read_csv(data / "tvsum/curves.csv").join(tvsum.videos(data).title, on="video_id").to_csv(
        table, index=False
    )
    clipgist("labels", copy, table)
    return copy


def position_taus(rated: dict[str, pd.DataFrame], learnt, measured) -> list[float]:
    grid = np.linspace(0, 1, 50)
    places = {video: shots.index / shots.index[-1] for video, shots in rated.items()}
    usual = np.mean(
        [np.interp(grid, places[v], rated[v].mean(axis=1).rank(pct=True)) for v in learnt], axis=0
    )
    return [tvsum.tau(rated[video], np.interp(places[video], grid, usual)) for video in measured]


def between_raters(shots: pd.DataFrame) -> float:
    return float(shots.corr("kendall").to_numpy()[np.triu_indices(shots.shape[1], 1)].mean())


def measure(data: Path, work: Path) -> list[Table]:
    store = tvsum_store(data, work)
    rated = tvsum.ratings(data)
    plain = tvsum.taus(rated, predicted(store, work / "highlights.parquet", "--query", ""))
    titled = tvsum.taus(rated, predicted(with_titles(data, store, work / "titled"), work / "titled.parquet"))
    dev = tvsum.videos(data, "dev").index
    test = tvsum.videos(data, "test").index
    rows = [
        mean_row("**`builtin:highlights`, `test` half, without titles**", plain[test]),
        mean_row("The same with each video's title", titled[test]),
        mean_row("Position alone, `test` half", position_taus(rated, dev, test)),
        mean_row("One rater against another, `test` half", [between_raters(rated[video]) for video in test]),
        mean_row("`builtin:highlights`, `dev` half, without titles", plain[dev]),
        mean_row("The same with each video's title", titled[dev]),
    ]
    return [Table("Highlights with no training", METHOD, "Tau", rows)]
