"""`clipgist train`."""

from typing import Any

from clipgist.cli.options import options_from
from clipgist.cli.output import figures, show, warn
from clipgist.errors import plural
from clipgist.settings.train import TrainSettings


@options_from(TrainSettings)
def train(**settings: Any) -> None:
    """Fit a model to a labelled store, and measure it on held-out videos."""
    from clipgist.models import training

    chosen = TrainSettings.load(**settings)
    card = training.train(**chosen.model_dump()).card
    learnt, held_out = card.trained_on, card.held_out
    facts = {
        "Model": f"{chosen.out} ({card.kind}, {card.target} from {', '.join(card.pathways)})",
        "Learnt": f"from {plural(learnt.clips, 'clip')} of {plural(learnt.videos, 'video')}",
        "Left out": "; ".join(f"{plural(count, 'clip')}: {why}" for why, count in learnt.left_out.items()),
        "Held out": figures(held_out),
        "Position": f"{figures(held_out['baselines']['position'])}, as a baseline" if held_out else "",
    }
    show(facts)
    warn(card.warnings)
