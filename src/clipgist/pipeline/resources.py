"""How many decoders, encoders and askers a cluster gets. A pure rule, from one CPU upward."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from clipgist.encoders.keywords.request import Route

# Decoding and a CPU's ResNet each need anything from a tenth to nine tenths of the machine, depending
# on frame size and windows. So each side may use every core, their reservations add up to at most one
# CPU a core, and back-pressure holds the faster one.
_DECODER_SHARE, _ENCODER_SHARE, _ASKER_SHARE = 0.625, 0.25, 0.125
# A language model is so much slower than ResNet that one encoder feeds them all, from one's card.
_ASKER_GPU_SHARE = 0.75
_THREADS_AN_ENCODER = 4
# A cluster that can grow is planned for as if it had at least this many cores.
_ELASTIC_SLOTS = 32


@dataclass(frozen=True)
class Capacity:
    cpus: float
    gpus: float
    """Those that it has, or 1 if it has none and can add some."""
    node_cpus: float
    """Of its smallest node that takes work."""
    elastic: bool = False
    """Whether an autoscaler may add nodes."""


class Askers(NamedTuple):
    """The pool that gets the keywords."""

    most: int | None
    cpus: float
    gpus: float
    threads: int


@dataclass(frozen=True)
class Resources:
    """A limit of None leaves the size to Ray's autoscaling."""

    slots: int
    """How many decode tasks to plan for at once."""
    max_decoders: int | None
    decoder_cpus: float
    max_encoders: int | None
    encoder_cpus: float
    encoder_gpus: float
    encoder_threads: int
    askers: Askers | None = None

    @property
    def batch_size(self) -> int:
        """Images in a forward pass. A CPU is fastest on batches that stay in its cache."""
        return 32 if self.encoder_gpus else 4


def plan_resources(capacity: Capacity, route: Route | None = None) -> Resources:
    """`route` is that of the keywords, if there are any."""
    cores, on_gpus = max(int(capacity.cpus), 1), capacity.gpus >= 1
    threads = 1 if on_gpus else min(max(int(capacity.node_cpus), 1), _THREADS_AN_ENCODER)
    encoders = int(capacity.gpus) if on_gpus else math.ceil(cores / threads)
    most, askers = None if capacity.elastic else encoders, None
    if route and route.backend == "server":
        askers = Askers(1, _ASKER_SHARE, 0, 1)
    elif route:
        askers = Askers(most, 0 if on_gpus else _ASKER_SHARE * threads, on_gpus * _ASKER_GPU_SHARE, threads)
    shared = askers.gpus if askers else 0
    return Resources(
        slots=max(cores, _ELASTIC_SLOTS) if capacity.elastic else cores,
        max_decoders=None if capacity.elastic else cores,
        decoder_cpus=1 if on_gpus and capacity.elastic else _DECODER_SHARE,
        max_encoders=1 if shared else most,
        # On a GPU it reserves no CPU, or decoders on that node could keep it from ever starting.
        encoder_cpus=0 if on_gpus else _ENCODER_SHARE * threads,
        encoder_gpus=int(on_gpus) - shared,
        encoder_threads=threads,
        askers=askers,
    )


@dataclass(frozen=True)
class Replicas:
    """How the service divides a cluster. Its encoders are sized as a batch job's are."""

    decoder_cores: int
    """How many one replica keeps busy, all of which a lone request gets."""
    decoder_cpus: float
    max_decoders: int
    max_encoders: int


def plan_replicas(capacity: Capacity) -> Replicas:
    cores = min(max(int(capacity.node_cpus), 1), _THREADS_AN_ENCODER)
    fitting = max(int(capacity.cpus // cores), 1)
    encoders = int(capacity.gpus) or fitting
    return Replicas(
        decoder_cores=cores,
        decoder_cpus=_DECODER_SHARE * cores,
        max_decoders=max(fitting, _ELASTIC_SLOTS) if capacity.elastic else fitting,
        max_encoders=max(encoders, _ELASTIC_SLOTS // 4) if capacity.elastic else encoders,
    )
