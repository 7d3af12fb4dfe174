"""How many decoders and encoders a cluster gets. A pure rule, from one CPU upward."""

import math
from dataclasses import dataclass

# Decoding and a CPU's ResNet each need anything from a tenth to nine tenths of the machine, depending
# on frame size and windows. So each side may use every core, their reservations add up to less than one
# CPU a core, and back-pressure holds the faster one.
_DECODER_SHARE, _ENCODER_SHARE = 0.625, 0.25
_THREADS_AN_ENCODER = 4
# Keeps an open-ended autoscaler's figures finite.
_MOST = 4096


@dataclass(frozen=True)
class Capacity:
    """What a cluster has or can add."""

    cpus: float
    gpus: float
    node_cpus: float
    """Of its smallest node that takes work."""


@dataclass(frozen=True)
class Resources:
    decoders: int
    decoder_cpus: float
    max_encoders: int
    encoder_cpus: float
    encoder_gpus: float
    encoder_threads: int

    @property
    def batch_size(self) -> int:
        """Images in a forward pass. A CPU is fastest on batches that stay in its cache."""
        return 32 if self.encoder_gpus else 4


def plan_resources(capacity: Capacity) -> Resources:
    cores = min(max(int(capacity.cpus), 1), _MOST)
    if capacity.gpus >= 1:
        # The encoder reserves no CPU, or decoders on a GPU node could keep it from ever starting.
        return Resources(cores, 1, min(int(capacity.gpus), _MOST), 0, 1, 1)
    threads = min(max(int(capacity.node_cpus), 1), _THREADS_AN_ENCODER)
    return Resources(cores, _DECODER_SHARE, math.ceil(cores / threads), _ENCODER_SHARE * threads, 0, threads)
