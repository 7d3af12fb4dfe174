"""The encoding half of a pass: each clip's prepared inputs become the rows of its features."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clipgist.encoders import networks
from clipgist.encoders.keywords.request import Route
from clipgist.errors import ClipgistError
from clipgist.extraction.spec import Clip, ExtractionSpec, Prepared, Stage, stage_of
from clipgist.extraction.timing import with_seconds
from clipgist.features.base import FAILED, Encoder, Feature, Row, row_size

_loader = ThreadPoolExecutor(1)


@networks.load_once
def _encoder(feature: Feature, route: Route | None) -> Encoder:
    """Load a feature's encoder. The route is part of the key, since equal features may differ in it."""
    return feature.load()


def download_weights(spec: ExtractionSpec, say: Callable[[str], None]) -> None:
    """Download a spec's weights, so that this machine's workers neither race for them nor wait unseen."""
    for table, feature in spec.features_at().items():
        say(f"Fetching the weights of {feature.weights.model if feature.weights else table}, once")
        feature.download()


def start_loading(spec: ExtractionSpec, stage: Stage) -> list[Future[Encoder]]:
    """Load a stage's encoders in the background, since importing torch takes as long as decoding a clip."""
    return [_loader.submit(_encoder, feature, feature.route) for feature in spec.features_at(stage).values()]


def load_encoders(spec: ExtractionSpec, stage: Stage) -> None:
    """Load a stage's encoders, and wait for them."""
    for loading in start_loading(spec, stage):
        loading.result()


def encode_clips(clips: Sequence[Clip], stage: Stage = "encoder") -> list[Clip]:
    """Return the clips with one stage's inputs turned into rows. Each feature gets one batch."""
    began = time.perf_counter()
    batches: defaultdict[tuple[Feature, Route | None], list[tuple[int, str]]] = defaultdict(list)
    for place, clip in enumerate(clips):
        for table, prepared in clip.inputs.items():
            if stage_of(prepared.feature) == stage:
                batches[prepared.feature, prepared.feature.route].append((place, table))
    inputs = [dict(clip.inputs) for clip in clips]
    rows = [dict(clip.rows) for clip in clips]
    for (feature, route), members in batches.items():
        batch = [inputs[place].pop(table) for place, table in members]
        returned = _encoder(feature, route)([prepared.value for prepared in batch])
        results = list(returned) if isinstance(returned, Iterable) else []
        if len(results) != len(batch):
            raise ClipgistError(
                f"the feature {feature.kind} gave {len(results)} results for {len(batch)} clips"
            )
        for (place, table), prepared, result in zip(members, batch, results, strict=True):
            rows[place][table] = _rows(prepared, result)
    encoded = [replace(clip, inputs=inputs[place], rows=rows[place]) for place, clip in enumerate(clips)]
    seconds = time.perf_counter() - began
    return [with_seconds(clip, stage, seconds / len(clips)) for clip in encoded]


def _rows(prepared: Prepared, result: Any) -> list[Row]:
    feature = prepared.feature
    rows = list(feature.rows(result))
    if not rows:
        raise ClipgistError(f"the feature {feature.kind} gave no row for a clip")
    size = row_size(feature)
    for values in (row["features"] for row in rows if row["features"] is not None):
        if not np.isfinite(values).all():
            raise ClipgistError(f"the feature {feature.kind} gave a vector that is not finite")
        if values.ndim == 1 and len(values) != size:
            raise ClipgistError(
                f"the feature {feature.kind} gave {len(values)} values, and its size is {size}"
            )
    if prepared.frames is None:
        return rows
    if result is None and len(rows) == 1:
        rows *= len(prepared.frames)
    if len(rows) != len(prepared.frames):
        raise ClipgistError(
            f"the feature {feature.kind} gave {len(rows)} rows for {len(prepared.frames)} frames"
        )
    return [row | frame for row, frame in zip(rows, prepared.frames, strict=True)]


def check_answered(clip: Clip) -> None:
    """Raise ClipgistError if an encoder could not be reached for any of a clip's rows."""
    for table, rows in clip.rows.items():
        for row in rows:
            if row.get("status") == FAILED:
                raise ClipgistError(f"cannot get the {table} that the model needs: {row.get('reason')}")


class LanguageModelPool:
    """Keeps as many clips with a spec's language model as it can take. One in process gets `threads`."""

    def __init__(self, spec: ExtractionSpec, threads: int | None = None) -> None:
        self._features = spec.features_at("language_model").values()
        self._loading = start_loading(spec, "language_model")
        use_threads = partial(networks.use_threads, threads) if threads else None
        self._pool = ThreadPoolExecutor(spec.concurrency, initializer=use_threads)

    def wait_until_loaded(self) -> None:
        """Wait for the model, and raise whatever kept it from loading."""
        for loading in self._loading:
            loading.result()

    def check_health(self) -> None:
        """Replace an engine that has died. Raise ClipgistError if that cannot be done."""
        for feature in self._features:
            feature.check_health()

    def submit(self, clip: Clip) -> Future[Clip]:
        """Start on one clip."""
        return self._pool.submit(self._encode, clip)

    def __call__(self, clips: Sequence[Clip]) -> list[Clip]:
        return list(self._pool.map(self._encode, clips))

    def close(self) -> None:
        """Drop the clips that are still waiting."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _encode(self, clip: Clip) -> Clip:
        self.wait_until_loaded()
        return encode_clips([clip], "language_model")[0]
