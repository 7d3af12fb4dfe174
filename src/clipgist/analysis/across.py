"""Runs the experiments that hold out whole videos: the feature comparison, the W curve and the checks."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from clipgist.analysis.fits import RidgeFits, display_name
from clipgist.arrays import Floats
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.metrics import MIN_VIDEOS_TO_TEST, Metrics, holm, is_above_zero, part_with
from clipgist.features.base import split_pathway
from clipgist.models.evaluator import Evaluator, held_out_part, why_not_measurable
from clipgist.models.solver import Pathways, pathway_scaled
from clipgist.settings.study import StudySettings

Section = dict[str, Any]
"""An experiment's `rows`, and the `notes` that say what was sampled, left out or not measured."""

_MAX_PATHWAYS_TO_COMBINE = 4


def alone_and_together(pathways: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each pathway as a set by itself, and then the set of them all."""
    return list(dict.fromkeys([*((name,) for name in pathways), tuple(pathways)]))


def feature_sets(pathways: Sequence[str]) -> list[tuple[str, ...]]:
    """Return every combination of the pathways.

    Where there are many, return only each alone, each with the first, and all together.
    """
    if len(pathways) <= _MAX_PATHWAYS_TO_COMBINE:
        return [names for size in range(len(pathways)) for names in combinations(pathways, size + 1)]
    pairs = [(pathways[0], other) for other in pathways[1:]]
    return list(dict.fromkeys([*((name,) for name in pathways), *pairs, tuple(pathways)]))


def sample_clips(corpus: Corpus, limit: int, seed: int, option: str) -> tuple[Corpus, list[str]]:
    """Return at most `limit` random clips, or all if it is 0, and a note naming `option` if any are cut."""
    if not 0 < limit < len(corpus):
        return corpus, []
    chosen = np.sort(np.random.default_rng(seed).choice(len(corpus), limit, replace=False))
    return corpus.where(chosen), [f"Run on a random {limit:,} of the {len(corpus):,} clips ({option})."]


def compare_features(
    fits: RidgeFits, corpus: Corpus, pathways: Sequence[str], settings: StudySettings
) -> Section:
    """Evaluate ridge on each set of pathways and each target, beside the position and mean baselines."""
    rows = []
    notes = []
    # The paper's two targets mean nothing between videos whose curves need lift.
    targets = ["lift"] if settings.target == "lift" else [settings.target, "heat", "weighted"]
    for target in dict.fromkeys(targets):
        labelled = corpus.where(~np.isnan(corpus[target]))
        if lacking := len(corpus.videos) - len(labelled.videos):
            notes.append(f"The {target} target leaves out videos without a view count: {lacking:,}.")
        if statement := why_not_measurable(labelled, target):
            notes.append(f"Target {target}: {statement}")
            continue
        runs = [fits.run(names, labelled, target) for names in feature_sets(pathways)]
        rows += [run.metrics for run in runs]
        evaluator = runs[0].evaluator
        for name in ("position", "mean"):
            baseline = evaluator.measure(evaluator.baselines[name])
            rows.append(baseline | {"features": f"{name} only", "target": target, "baseline": True})
    return {"rows": rows, "notes": notes}


def paired_tests(fits: RidgeFits, corpus: Corpus, compared: Sequence[str], target: str) -> Section:
    """Test each pair of pathways against each other, with Holm's correction, and name any winner."""
    if statement := _why_not_testable(corpus, target):
        return {"rows": [], "notes": [statement]}
    rows: list[Metrics] = []
    for names in combinations(compared, 2):
        first, second = (fits.run([name], corpus, target) for name in names)
        comparison = first.evaluator.compare(first.predicted, second.predicted)
        rows.append({"first": display_name(names[:1]), "second": display_name(names[1:]), **comparison})
    for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True):
        # The pooled error and the count of videos must agree on the direction.
        side = "first" if row["r2_gain"] > 0 else "second"
        agrees = (row["wins"] > row["losses"]) == (side == "first")
        row |= {"p": p, "winner": row[side] if p < 0.05 and agrees else None}
    return {"rows": rows, "notes": []}


def added_value(fits: RidgeFits, corpus: Corpus, compared: Sequence[str], target: str) -> Section:
    """Test whether each pathway adds anything to the best of the others, by the headline's metric."""
    if statement := _why_not_testable(corpus, target):
        return {"rows": [], "notes": [statement]}
    alone = {name: fits.run([name], corpus, target) for name in compared}
    evaluator = alone[compared[0]].evaluator
    metric = evaluator.metric
    values = {name: part_with(metric, run.metrics)[metric] for name, run in alone.items()}
    rows: list[Metrics] = []
    for name in compared:
        best = max((other for other in compared if other != name), key=values.__getitem__)
        both = fits.run([one for one in compared if one in (name, best)], corpus, target)
        gain = part_with(metric, evaluator.compare(both.predicted, alone[best].predicted))
        rows.append(
            {
                "pathway": display_name([name]),
                "best_other": display_name([best]),
                "metric": metric,
                "without": values[best],
                "with": part_with(metric, both.metrics)[metric],
                "gain": gain[f"{metric}_gain"],
                **{key: gain[key] for key in ("interval", "wins", "losses", "videos", "p")},
            }
        )
    # A test is missing where too few of the videos can be ranked.
    for row, p in zip(rows, holm([1 if row["p"] is None else row["p"] for row in rows]), strict=True):
        row |= {"p": p, "adds": p < 0.05 and is_above_zero(row["interval"])}
    return {"rows": rows, "notes": []}


def _why_not_testable(corpus: Corpus, target: str) -> str | None:
    if statement := why_not_measurable(corpus, target):
        return statement
    if len(np.unique(held_out_part(corpus).footage)) < MIN_VIDEOS_TO_TEST:
        return f"Too few held-out videos for a paired test: it takes {MIN_VIDEOS_TO_TEST} separate ones."
    return None


def compare_windows(
    fits: RidgeFits, corpus: Corpus, windows: Sequence[str], settings: StudySettings
) -> Section:
    """Evaluate ridge on each averaging window. `corpus` has only the clips that have every window."""
    if len(windows) < 2:
        stored = "one window" if windows else "no gist"
        return {
            "rows": [],
            "notes": [f"The store has {stored}. For a curve, extract with --windows 1,10,full."],
        }
    corpus, notes = sample_clips(corpus, settings.window_clips, settings.seed, "--window-clips")
    if statement := why_not_measurable(corpus, settings.target):
        return {"rows": [], "notes": [statement]}
    rows = [
        {"window": split_pathway(name)[1]} | fits.run([name], corpus, settings.target).metrics
        for name in windows
    ]
    return {"rows": rows, "notes": notes}


def compare_learners(
    fits: RidgeFits, corpus: Corpus, pathways: Sequence[str], settings: StudySettings
) -> Section:
    """Evaluate whether a nonlinear learner finds more than ridge does on the same clips and folds."""
    sample, notes = sample_clips(corpus, settings.check_clips, settings.seed, "--check-clips")
    if statement := why_not_measurable(sample, settings.target):
        return {"rows": [], "notes": [statement]}
    evaluator = Evaluator(sample, settings.target, settings.seed)
    rows = []
    for names in alone_and_together(pathways):
        matrices = [fits.matrix(name, sample) for name in names]
        [(ridge, _)] = evaluator.predict_ridge(matrices, settings.alpha)
        for learner, predicted in {"Ridge": ridge, **_nonlinear_predictions(evaluator, matrices)}.items():
            rows.append(
                {"features": display_name(names), "learner": learner, **evaluator.regression(predicted)}
            )
    return {"rows": rows, "notes": notes}


def _nonlinear_predictions(evaluator: Evaluator, pathways: Pathways) -> dict[str, Floats]:
    """Return the held-out predictions of an SVR and of XGBoost, by name."""
    from xgboost import XGBRegressor

    target = evaluator.labels
    folds = evaluator.folds
    svr = np.empty(len(target))
    trees = np.empty(len(target))
    for fold in range(len(folds)):
        train, test = folds.train(fold), folds.test(fold)
        features = pathway_scaled(pathways, train)
        mean, spread = target[train].mean(), target[train].std() or 1
        # One matrix product, where libsvm would work the kernel out pair by pair.
        kernel = rbf_kernel(features, features[train], gamma=1 / len(pathways))
        fitted = SVR(kernel="precomputed").fit(kernel[train], (target[train] - mean) / spread)
        svr[test] = fitted.predict(kernel[test]) * spread + mean
        boosted = XGBRegressor(
            n_estimators=100,
            learning_rate=0.1,
            max_depth=4,
            max_bin=32,
            colsample_bytree=min(max(0.2, 64 / features.shape[1]), 1),
            random_state=evaluator.seed,
        )
        trees[test] = boosted.fit(features[train], target[train]).predict(features[test])
    return {"SVR": svr[folds.fold >= 0], "XGBoost": trees[folds.fold >= 0]}
