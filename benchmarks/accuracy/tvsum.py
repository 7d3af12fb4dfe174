"""TVSum's published protocol: Kendall's tau against each rater, averaged over raters and then videos."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kendalltau


def videos(data: Path, half: str | None = None) -> pd.DataFrame:
    """Each video's `title`, `category` and `half`, by its id."""
    table = pd.read_csv(data / "tvsum/videos.csv", index_col="video_id")
    return table[table.half == half] if half else table


def ratings(data: Path) -> dict[str, pd.DataFrame]:
    """For each video, a row for each shot, by its middle in seconds, and a column for each rater."""
    table = pd.read_csv(data / "tvsum/ratings.csv")
    table["middle"] = (table.start + table.end) / 2
    return {
        video: rows.pivot(index="middle", columns="rater", values="value")
        for video, rows in table.groupby("video_id")
    }


def tau(shots: pd.DataFrame, scores) -> float:
    """The mean over one video's raters, of a score for each shot. Constant scores get 0."""
    return float(np.mean(np.nan_to_num([kendalltau(scores, shots[rater]).statistic for rater in shots])))


def taus(rated: dict[str, pd.DataFrame], clips: pd.DataFrame) -> pd.Series:
    """Each video's tau, from a table like `predict`'s. The clips' scores are interpolated to the shots."""
    found = {}
    for video, rows in clips.sort_values("start_s").groupby("video_id"):
        shots = rated[video]
        found[video] = tau(shots, np.interp(shots.index, (rows.start_s + rows.end_s) / 2, rows.score))
    return pd.Series(found)
