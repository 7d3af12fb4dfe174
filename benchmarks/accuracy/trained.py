"""`clipgist train` on TVSum: five folds of whole videos, and how the figure grows with more videos."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import tvsum
from benchmarks.accuracy.commands import clipgist, tvsum_store
from benchmarks.accuracy.results import Table, mean_row
from clipgist import load_dataset

FOLDS = 5
FEWER_VIDEOS = (5, 10, 20)
METHOD = """\
TVSum's 50 videos are divided at random into five groups, called folds, and videos that share footage are
kept together. For each fold, `clipgist train` learns from the raters' mean on the other four, with its
default settings, and `clipgist predict` then scores the fold that was left out. Tau is taken against each
rater, as above. The design of `train` was decided on the `dev` half alone. The project requires a tau of
0.22, and aims for 0.25. The best published figure that we found is 0.211, on different folds."""
CURVE_METHOD = """\
The next table shows how many labelled videos it takes to beat the built-in model. The folds are the same,
but each model learns from only some of the other folds' videos. Each figure is the trained model's tau minus
that of `builtin:highlights` without titles, on the same videos."""


def held_out_taus(store: Path, rated: dict[str, pd.DataFrame], count: int | None, *options) -> pd.Series:
    """Each video's tau, by a model that learnt from `count` of the videos in the other folds, or from all."""
    random = np.random.default_rng(0)
    groups = load_dataset(store, features="position").to_pandas().groupby("video_id").group.first()
    folds = random.permutation(groups.max() + 1)[groups] % FOLDS
    model, blacklist, scores = (store.with_name(f"trained{end}") for end in ("", ".csv", ".parquet"))
    found = []
    for fold in range(FOLDS):
        held_out = groups.index[folds == fold]
        learnt = random.permutation(groups.index[folds != fold])[:count]
        unused = {"video_id": groups.index.difference(learnt), "start_s": 0, "end_s": 86400}
        pd.DataFrame(unused).to_csv(blacklist, index=False)
        clipgist("train", store, "--out", model, "--blacklist", blacklist, *options)
        clipgist("predict", store, "--model", model, "--out", scores)
        clips = pd.read_parquet(scores)
        clips = clips[clips.video_id.isin(held_out)]
        assert not clips.trained_on.any()
        found.append(tvsum.taus(rated, clips))
    return pd.concat(found).sort_index()


def measure(data: Path, work: Path) -> list[Table]:
    store = work / "tvsum-labelled"
    shutil.rmtree(store, ignore_errors=True)
    shutil.copytree(tvsum_store(data, work), store)
    clipgist("labels", store, data / "tvsum/curves.csv")
    rated = tvsum.ratings(data)
    clipgist("predict", store, "--query", "", "--out", scores := work / "untrained.parquet")
    builtin = tvsum.taus(rated, pd.read_parquet(scores))
    trained = held_out_taus(store, rated, None)
    rows = [
        mean_row("**`clipgist train`, all 50 videos**", trained),
        mean_row("The same, `test` half only", trained[tvsum.videos(data, "test").index]),
        mean_row("`builtin:highlights`, without titles", builtin),
        mean_row("`--features position`", held_out_taus(store, rated, None, "--features", "position")),
    ]
    by_count = {count: held_out_taus(store, rated, count) for count in FEWER_VIDEOS}
    curve = [mean_row(f"{count} labelled videos", taus - builtin) for count, taus in by_count.items()]
    curve.append(mean_row("All of the other folds, about 40", trained - builtin))
    return [
        Table("Highlights after training", METHOD, "Tau", rows),
        Table("", CURVE_METHOD, "Gain in tau", curve),
    ]
