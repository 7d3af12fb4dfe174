"""Plans the training runs of an ablation grid, and tabulates their metrics."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from statistics import fmean, stdev
from typing import Any, NamedTuple

from clipgist.errors import UsageError
from clipgist.evaluation.metrics import Metrics, part_with
from clipgist.models.card import ModelCard
from clipgist.models.kinds.registry import MODEL_KINDS
from clipgist.models.settings import TrainSettings
from clipgist.models.training import with_target
from clipgist.settings.base import flag
from clipgist.store.reader import Store
from clipgist.store.schemas import CAPTIONS, RESPONSES

MAX_RUNS = 1000
Vary = Mapping[str, Sequence[Any]]

# The third paper varies the network's size under Single.
_ALONG_WITH = {"heads": {"selection": "single"}, "blocks": {"selection": "single"}}
_NEEDS = {"captions": CAPTIONS, "moment_threshold": RESPONSES, "selection": RESPONSES}


class GridCell(NamedTuple):
    """Holds one row of a table: the settings that vary, their values, and the runs to train."""

    table: str
    value: str
    runs: list[TrainSettings]
    """The settings for each seed. Cells that come to the same settings share their runs."""


def plan_grid(
    store: Store,
    given: Mapping[str, Any],
    vary: Vary,
    *,
    cross: bool,
    seeds: int,
    note: Callable[[str], None],
) -> list[GridCell]:
    """Return the cells of a grid, with `seeds` runs in each.

    All runs start from the `given` settings. Each setting in `vary` gets a table, or with `cross` they share
    one table of every combination. Without `vary`, the tables are the papers'.
    """
    base = with_target(TrainSettings.load(**given), store)
    companions = {} if vary else _ALONG_WITH
    if fixed := sorted(vary.keys() & {"store", "out", "cache", "seed", "config", "force"}):
        hint = "; use --seeds" if fixed[0] == "seed" else ""
        raise UsageError(f"--vary cannot change {flag(fixed[0])}{hint}")
    vary = vary or _paper_tables(store, base, note)
    tables = [list(vary)] if cross else [[name] for name in vary]
    cells: list[GridCell] = []
    runs: dict[str, TrainSettings] = {}
    for names in tables:
        extra = {} if cross or "selection" in given else companions.get(names[0], {})
        for values in product(*(vary[name] for name in names)):
            if (len(cells) + 1) * seeds > MAX_RUNS:
                raise UsageError(f"a grid has at most {MAX_RUNS:,} runs; vary less")
            changed = {**given, **extra, **dict(zip(names, values, strict=True))}
            cell_runs = []
            for seed in range(base.seed, base.seed + seeds):
                settings = with_target(TrainSettings.load(None, **changed | {"seed": seed}), store)
                out = f"{base.out}/runs/{_run_name(base, settings, [*extra, *names])}"
                cell_runs.append(runs.setdefault(out, settings.model_copy(update={"out": out})))
            cells.append(GridCell(", ".join(names), ", ".join(map(str, values)), cell_runs))
    return cells


def table_rows(cells: Sequence[GridCell], outcomes: Mapping[str, ModelCard | str]) -> list[dict[str, Any]]:
    """Return a row for each cell, with its metrics averaged over the seeds.

    `outcomes` has each run's card, or its error message, by the run's folder.
    """
    return [_table_row(cell, [outcomes[run.out] for run in cell.runs]) for cell in cells]


def _table_row(cell: GridCell, outcomes: Sequence[ModelCard | str]) -> dict[str, Any]:
    cards = [outcome for outcome in outcomes if isinstance(outcome, ModelCard)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    evaluations = [card.held_out for card in cards if card.held_out]
    groupings = [card.trained_on.grouped["statement"] for card in cards if card.trained_on.grouped]
    return {
        "table": cell.table,
        "value": cell.value,
        "seeds": len(evaluations),
        "signal_metric": evaluations[0].get("signal_metric", "spearman") if evaluations else "spearman",
        **_metric_columns("spearman", evaluations),
        **_metric_columns("r2", evaluations),
        **_metric_columns("kendall", evaluations),
        "mse": _mean([evaluation["mse"] for evaluation in evaluations]),
        "reported_on": evaluations[0].get("split", {}).get("reported_on", "folds") if evaluations else None,
        "grouped": next(iter(groupings), None),
        "model": cell.runs[0].out,
        "model_id": outcomes[0].id if isinstance(outcomes[0], ModelCard) else None,
        "error": next(iter(errors), None),
    }


def _metric_columns(metric: str, evaluations: Sequence[Metrics]) -> dict[str, float | None]:
    """Return a metric's mean and ridge's, with the interval of a single seed or the spread of several."""
    parts = [part_with(metric, evaluation) for evaluation in evaluations]
    values = [part[metric] for part in parts]
    interval = parts[0]["intervals"][metric] if len(parts) == 1 else None
    low, high = interval or (None, None)
    ridges = [evaluation["baselines"].get("ridge") for evaluation in evaluations]
    ridge_values = [part_with(metric, ridge)[metric] if ridge else None for ridge in ridges]
    return {
        metric: _mean(values),
        f"{metric}_low": low,
        f"{metric}_high": high,
        f"{metric}_sd": stdev(values) if len(values) > 1 and None not in values else None,
        f"ridge_{metric}": _mean(ridge_values),
    }


def _paper_tables(store: Store, base: TrainSettings, note: Callable[[str], None]) -> Vary:
    tables = dict(MODEL_KINDS[base.kind].paper_tables)
    if not tables:
        raise UsageError("give --kind attention or --kind vivit for a paper's tables, or settings to --vary")
    for name in list(tables):
        if name in _NEEDS and not store.table(_NEEDS[name], ["video_id"]).num_rows:
            note(f"The store has no {_NEEDS[name]}, so there is no table of {name}.")
            del tables[name]
        elif (base.pretrained and name in _ALONG_WITH) or (
            name == "space_embedding" and base.tokens == "pooled"
        ):
            del tables[name]
    return tables


def _run_name(base: TrainSettings, settings: TrainSettings, varied: Sequence[str]) -> str:
    changed = [
        f"{n}-{getattr(settings, n)}" for n in sorted(varied) if getattr(settings, n) != getattr(base, n)
    ]
    name = f"{'.'.join(changed) or 'base'}.seed-{settings.seed}"
    safe = re.sub(r"[^\w.-]+", "_", name)[:120]
    return safe if safe == name else f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _mean(values: Sequence[float | None]) -> float | None:
    return fmean(value or 0 for value in values) if values and None not in values else None
