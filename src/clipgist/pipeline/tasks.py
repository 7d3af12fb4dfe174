"""Shares files out into tasks: long videos are split by time, and short ones grouped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from clipgist.extraction.spec import ExtractionSpec, VideoChunk
from clipgist.pipeline.probe import Estimate
from clipgist.video.spans import SECOND

# Costs are rough seconds of one core.
_PIXELS_A_SECOND = 350e6
RESNET_SECONDS = 0.06
_FRAME_COST = 1e-4
_IMAGE_COST = 0.01
_FILE_COST = 0.02
_SMALLEST_TASK = 1.0
_LARGEST_TASK = 120.0
_FILES_A_TASK = 256
# Each chunk of a file without an index demuxes it from the start.
_CHUNKS_WITHOUT_INDEX = 24
# Each wave of tasks takes this share of what is left, so the last ones are short and end together.
_WAVE_SHARE = 0.75


class FileWork(NamedTuple):
    """Holds what is left to do for one file."""

    chunk: VideoChunk
    clips: Sequence[int]
    """The clips that are expected to need work."""
    clip_cost: float
    fewest_clips: int
    """In a chunk that is split off."""

    @property
    def cost(self) -> float:
        """Return the rough seconds of one core that decoding it takes."""
        return _FILE_COST + len(self.clips) * self.clip_cost


def size_up(chunk: VideoChunk, estimate: Estimate, spec: ExtractionSpec) -> FileWork:
    """Estimate what is left to do for a file, and the cost of decoding it."""
    metadata = estimate.metadata
    grid = spec.grid
    clips = list(chunk.missing(spec, estimate.duration))
    seconds = min(grid.stride if len(clips) > 1 else grid.length, grid.length, estimate.duration) / SECOND
    frame_cost = _FRAME_COST + metadata.width * metadata.height / _PIXELS_A_SECOND
    cost = seconds * min(metadata.frame_rate, 240) * frame_cost + _IMAGE_COST * spec.inputs_a_clip("encoder")
    fewest = spec.fewest_clips
    if not metadata.indexed:
        fewest = max(fewest, len(clips) // _CHUNKS_WITHOUT_INDEX if metadata.splittable else len(clips))
    return FileWork(chunk, clips, cost, fewest)


def plan_tasks(files: Sequence[FileWork], slots: int, *, grouped: bool = True) -> list[list[VideoChunk]]:
    """Plan tasks, longest first, for a cluster that runs `slots` at once. A file's chunks cover all of it."""
    waiting = sorted(files, key=lambda file: file.cost)
    remaining = sum(file.cost for file in waiting)
    tasks: list[list[VideoChunk]] = []
    while waiting:
        places = slots - len(tasks) % slots
        if places == slots:
            finest = max(
                min(waiting[-1].cost, waiting[-1].fewest_clips * waiting[-1].clip_cost), _SMALLEST_TASK
            )
            # What cannot be shared out among another wave goes into this one.
            is_last = remaining * (1 - _WAVE_SHARE) < finest * slots
            kept = 0 if is_last else remaining * (1 - _WAVE_SHARE)
        task: list[VideoChunk] = []
        room = min(max((remaining - kept) / places, _SMALLEST_TASK), _LARGEST_TASK)
        while waiting and room > 0 and len(task) < (_FILES_A_TASK if grouped else 1):
            file = waiting[-1]
            if task and 2 * room < min(file.cost, file.fewest_clips * file.clip_cost):
                break
            waiting.pop()
            fitting = max(round(room / file.clip_cost), file.fewest_clips)
            if len(file.clips) - fitting >= file.fewest_clips:
                cut = file.clips[fitting]
                waiting.append(
                    file._replace(chunk=replace(file.chunk, first=cut), clips=file.clips[fitting:])
                )
                file = file._replace(chunk=replace(file.chunk, stop=cut), clips=file.clips[:fitting])
                room = 0
            task.append(file.chunk)
            room -= file.cost
            remaining -= file.cost
        tasks.append(task)
    return tasks
