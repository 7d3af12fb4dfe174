"""What fitting gives, whatever the kind of model."""

from typing import Any, NamedTuple

from clipgist.evaluation.corpus import Corpus, Floats, Mask
from clipgist.models.folder import Tensors
from clipgist.settings.train import Architecture


class Fitted(NamedTuple):
    tensors: Tensors
    pathways: list[str]
    learnt: Mask
    """The clips that had a bearing on the weights."""
    held_out: dict[str, Any] | None
    trained_on: dict[str, Any]
    """Its settings, and anything else that the card's `trained_on` should hold."""
    network: Architecture | None = None


def labels_of(corpus: Corpus, learnt: Mask) -> Floats:
    """In the units of a model's scores: `weighted` is standardised."""
    labels: Floats = corpus[corpus.target]
    if corpus.target != "weighted":
        return labels
    return (labels - float(labels[learnt].mean())) / float(labels[learnt].std() or 1)
