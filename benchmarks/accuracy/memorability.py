"""The method of `builtin:memorability` on LNSIM, in five folds."""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

from benchmarks.accuracy.results import Table, resampled
from clipgist.models.builtin.base import unit
from clipgist.models.builtin.memorability import score_frames
from tools.builtin.memorability import fit, photographs

METHOD = """\
LNSIM (Lu and others, IEEE TIP 2020) has 2,632 outdoor photographs, each with the share of people who
recognised it when it was shown again. `clipgist extract` encodes them. The model that ships learnt from
all of them, so it cannot be tested on them. It is therefore fitted again five times, each time without one
fifth of the photographs, which it then scores.

The measure is Spearman's correlation, which is 1 if the model puts the photographs in the same order as
people did, and 0 if the orders are unrelated. One half of the viewers agrees with the other at 0.78. The
form of the model was chosen on half of these photographs. It has not been measured on video."""


def correlation(ours, theirs) -> float:
    return spearmanr(ours, theirs).statistic


def measure(data: Path, work: Path) -> list[Table]:
    vectors, scores = photographs(data, work)
    scores = scores.to_numpy()
    ours = np.zeros(len(scores))
    linear = np.zeros(len(scores))
    for learnt, held_out in KFold(5, shuffle=True, random_state=0).split(vectors):
        tensors = {name: one.astype(float) for name, one in fit(vectors[learnt], scores[learnt]).items()}
        ours[held_out] = score_frames(vectors[held_out], tensors)
        ridge = RidgeCV(np.geomspace(0.01, 100, 13)).fit(unit(vectors[learnt]), scores[learnt])
        linear[held_out] = ridge.predict(unit(vectors[held_out]))
    rows = [
        resampled("**`builtin:memorability`**", correlation, ours, scores),
        resampled("Linear ridge regression on the same vectors", correlation, linear, scores),
    ]
    return [Table("Memorability", METHOD, "Spearman", rows)]
