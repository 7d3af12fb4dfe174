"""Implements the `clipgist train` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from clipgist.cli.options import options_from
from clipgist.cli.output import format_metrics, format_ranking, say, show, warn
from clipgist.messages import plural
from clipgist.models.settings import TrainSettings

if TYPE_CHECKING:
    from clipgist.models.card import ModelCard


@options_from(TrainSettings)
def train(
    on_ray: Annotated[
        bool,
        typer.Option("--on-ray", help="Train in a Ray task, on the cluster at RAY_ADDRESS if that is set."),
    ] = False,
    **settings: Any,
) -> None:
    """Fit a model to a labelled store, and measure it on held-out videos."""
    from clipgist.evaluation.splits import split_in_words
    from clipgist.progress import Progress

    chosen = TrainSettings.load(**settings)
    with Progress() as display:
        if on_ray:
            from clipgist.pipeline.training import train_on_cluster

            card = train_on_cluster(chosen, None, display)
        else:
            from clipgist.models.training import train_with

            card = train_with(chosen, display)
    learnt = card.trained_on
    held_out = card.held_out or {}
    metric = held_out.get("signal_metric", "r2")
    lines = {
        "Model": f"{chosen.out} ({card.kind}, {card.target} from {', '.join(card.pathways)})",
        "Id": card.id,
        "Start": card.derived.start.model if card.derived and card.derived.start else "",
        "Chose": _choice(card),
        "Learnt": f"from {plural(learnt.clips, 'clip')} of {plural(learnt.videos, 'video')}",
        "Left out": "; ".join(f"{plural(count, 'clip')}: {why}" for why, count in learnt.left_out.items()),
        "Grouped": learnt.grouped["statement"] if learnt.grouped else "",
        "Split": split_in_words(held_out["split"]) if "split" in held_out else "",
        "Held out": format_metrics(card.held_out, metric),
    }
    if "without_captions" in held_out:
        lines["Unaided"] = f"{format_metrics(held_out['without_captions'], metric)}, without captions"
    if learning := learnt.learning:
        lines["Learnt"] += f"; the best epoch was {learning['best_epoch']} of {len(learning['epochs'])}"
    for name in ("ridge", "position"):
        if baseline := held_out.get("baselines", {}).get(name):
            lines[name.title()] = f"{format_metrics(baseline, metric)}, as a baseline"
    if builtin := held_out.get("baselines", {}).get("builtin"):
        lines["Built-in"] = f"{format_ranking(builtin['ranking'])}, as a baseline"
    show(lines)
    if imported := [name for name in card.stored_pathways if name.partition(":")[0] not in card.features]:
        say(f"{'Note':<9}It needs the imported {', '.join(imported)}, so it scores stores and not files.")
    for note in learnt.notes:
        say(f"{'Note':<9}{note}")
    warn(card.warnings)


def _choice(card: "ModelCard") -> str:
    """Say which pathways were chosen, and which were not."""
    if not (choice := card.trained_on.choice):
        return ""
    text = ", ".join(choice["chosen"])
    others = ", ".join(name for name in choice["offered"] if name not in choice["chosen"])
    if not choice["validated"]:
        return f"{text}; there are too few videos to try {others}"
    if card.derived and card.derived.start:
        text += ": those that go with the start, and any that were added by validation"
    else:
        text += ", by validation"
    text += " inside the training videos"
    return f"{text}; {others} did not clearly help" if others else text
