"""Fits either network to a split, and evaluates it."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
import torch

from clipgist import storage
from clipgist.encoders.device import best_device
from clipgist.errors import UsageError
from clipgist.evaluation.rank_statistics import spearman
from clipgist.evaluation.splits import HELD_OUT, VALIDATION, Split
from clipgist.labels.annotation import TRAIN
from clipgist.messages import plural
from clipgist.models import folder
from clipgist.models.fitted import Fitted, TrainingData
from clipgist.models.neural.checkpoint import Checkpoint
from clipgist.models.neural.dataset import NetworkInputs, clip_scores
from clipgist.models.neural.loop import Trainer
from clipgist.models.settings import TrainSettings

_NO_BASELINE = "There is no ridge baseline, as some clips lack gist or frames."


def fit_network(
    data: TrainingData, settings: TrainSettings, get_inputs: Callable[[str], NetworkInputs]
) -> Fitted:
    """Train and evaluate a network. `get_inputs` prepares its examples in the cache that it is given."""
    corpus = data.corpus
    assert data.split
    labels = data.labels
    out = storage.absolute(settings.out)
    if settings.output == "sigmoid" and not 0 <= labels.min() <= labels.max() <= 1:
        raise UsageError(
            f"a sigmoid gives 0 to 1, and {corpus.target} runs from {labels.min():.3g} "
            f"to {labels.max():.3g}; use --output linear"
        )
    with ExitStack() as stack:
        if settings.cache or not storage.is_remote(out):
            cache = storage.absolute(settings.cache or f"{out}/{folder.CACHE}")
        else:
            cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="clipgist-"))
        inputs = get_inputs(cache)
        # The caller's random numbers are left as they were.
        stack.enter_context(torch.random.fork_rng(devices=range(torch.cuda.device_count())))
        return _fit(inputs, data, data.split, settings)


def _fit(inputs: NetworkInputs, data: TrainingData, split: Split, settings: TrainSettings) -> Fitted:
    corpus = data.corpus
    labels = data.labels
    display = data.display
    torch.manual_seed(settings.seed)
    network = inputs.network()
    device = best_device()
    network.head.mean.fill_(labels[split[TRAIN]].mean())
    network.head.spread.fill_(labels[split[TRAIN]].std() or 1)
    network.to(device)
    dataset = inputs.dataset(split[TRAIN])
    validation = inputs.dataset(split[VALIDATION])

    def validate() -> dict[str, float]:
        predicted = clip_scores(network, validation, settings.batch_size)
        (truth, predicted), _ = corpus.where(split[VALIDATION]).per_label(
            labels[split[VALIDATION]], predicted
        )
        return {
            "mse": float(np.mean((truth - predicted) ** 2)),
            "spearman": spearman(truth, predicted),
        }

    run = [settings.recorded(), inputs.cache_keys, labels.tolist(), split.roles.tolist()]
    trainer = Trainer(network, dataset, labels, settings, Checkpoint(storage.absolute(settings.out), run))
    train, validating, measured = split.describe(corpus)["videos"].values()
    display.note(
        f"Learning {corpus.target} from {plural(len(dataset.clips), 'example')} of {plural(train, 'video')}, "
        f"on the {'GPU' if device.type == 'cuda' else 'CPU'}. The validation set, for early stopping, "
        f"has {validating:,} more, and {measured:,} are held out."
    )
    state = trainer.run(validate, display)

    display.stage("Measuring on the held-out videos")
    evaluator = data.evaluator(settings)
    notes = list(inputs.notes)
    predicted = clip_scores(network, inputs.dataset(split[HELD_OUT]), settings.batch_size)
    if baseline := inputs.baseline_features():
        pathway, features = baseline
        [(by_ridge, _)] = evaluator.predict_ridge([features], None)
        held_out = evaluator.evaluate(predicted, {"ridge": by_ridge})
        held_out["baselines"]["ridge"]["features"] = pathway
    else:
        held_out = evaluator.evaluate(predicted)
        notes.append(_NO_BASELINE)
    for condition, scores in inputs.other_scores(network, split[HELD_OUT]).items():
        held_out[condition] = evaluator.measure(scores)
    tensors = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    learning = {"examples": len(dataset.clips), "best_epoch": state.best_epoch, "epochs": state.history}
    trained_on = {"settings": settings.recorded(), "notes": notes, "learning": learning}
    return Fitted(tensors, inputs.pathways, split.learnt, held_out, trained_on, network.architecture)
