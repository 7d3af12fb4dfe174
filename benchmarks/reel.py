"""What `clipgist highlights` costs beyond scoring, beside an ffmpeg command that makes the same reel.

Usage: python -m benchmarks.reel [VIDEO] [--minutes 10 60] [--ffmpeg PROGRAM]

The first length is timed against ffmpeg. The others show whether memory follows the video's length.
"""

import argparse
import json
import pickle
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks import markdown
from benchmarks.footage import RATE, excerpt, looped
from clipgist.models.scores import ClipScore, VideoScore
from clipgist.video.process import decoder_pool

EXCERPT_SECONDS = 60
# Noise that comes and goes, so that there are pauses to look for.
SOUND = f"anoisesrc=d={EXCERPT_SECONDS}:c=pink:r=48000,volume='lt(mod(t,1.7),1.4)':eval=frame"


def long_video(ffmpeg: str, short: Path, seconds: int, folder: Path) -> Path:
    """The excerpt again and again, with sound. Only the sound's first turn is encoded."""
    silent = looped(short, folder / "silent.mp4", seconds)
    quiet = [ffmpeg, "-v", "error", "-y"]
    subprocess.run([*quiet, "-f", "lavfi", "-i", SOUND, "-ac", "2", folder / "sound.aac"], check=True)
    (folder / "looped.aac").write_bytes(
        (folder / "sound.aac").read_bytes() * (seconds // EXCERPT_SECONDS + 1)
    )
    inputs = ["-i", silent, "-i", folder / "looped.aac"]
    subprocess.run([*quiet, *inputs, "-t", str(seconds), "-c", "copy", folder / "long.mp4"], check=True)
    silent.unlink()
    return folder / "long.mp4"


def scored(video: Path, seconds: int, stats) -> VideoScore:
    """Random scores, and the excerpt's frame statistics again and again, as scoring would leave them."""
    count = seconds * RATE
    turn = len(stats.cells)
    shown = np.arange(count) % turn
    stats = replace(
        stats,
        pts_us=np.rint(np.arange(count + 1) * 1e6 / RATE).astype(np.int64),
        cuts=np.flatnonzero(np.isin(shown, [0, *stats.cuts]))[1:],
        **{name: getattr(stats, name)[shown] for name in ("is_intact", "is_blank", "cells")},
    )
    scores = np.convolve(np.random.default_rng(0).random(seconds // 2), np.ones(3), "same")
    clips = [ClipScore(2 * n, 2 * n + 2, score) for n, score in enumerate(scores.tolist())]
    return VideoScore(video.name, "random", "heat", [], seconds, clips, 0, "", str(video), frame_stats=stats)


def cpu_seconds() -> float:
    """The time used by this process, and by its children whether they run or have ended."""
    ours = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (ours, *ours.children()))


def cut(folder: Path) -> None:
    """Make all the files in this process, which has what scoring would have left it, and print the cost."""
    result = pickle.loads((folder / "result.pickle").read_bytes())
    import clipgist.models.model  # noqa: F401
    from clipgist.extraction.decoding import probe

    with decoder_pool.borrow() as child:
        child.warm_up(probe)
    began = time.perf_counter()
    used = cpu_seconds()
    from clipgist.editing.folder import HighlightsFolder
    from clipgist.editing.planning import plan_highlights
    from clipgist.settings.highlights import ReelSettings

    plan = plan_highlights(result, ReelSettings())
    HighlightsFolder(str(folder / "out"), plan.location, [], force=False).write(plan)
    cost = {"seconds": time.perf_counter() - began, "cpu": cpu_seconds() - used}
    # Unlike getrusage, this peak leaves out the parent that the process was forked from.
    ours = psutil.Process()
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in (ours, *ours.children()))
    peaks = [int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses]
    print(json.dumps(cost | {"mb": sum(peaks) / 1024}))


def ffmpeg_command(ffmpeg: str, video: Path, segments: list[dict], out: Path) -> list:
    from clipgist.editing.reel import AAC_OPTIONS, KEY_FRAME_SECONDS, X264_OPTIONS

    command = [ffmpeg, "-v", "error", "-y"]
    for segment in segments:
        command += ["-ss", segment["start_s"], "-to", segment["end_s"], "-i", video]
    inputs = "".join(f"[{n}:v][{n}:a]" for n in range(len(segments)))
    command += ["-filter_complex", f"{inputs}concat=n={len(segments)}:v=1:a=1", "-c:v", "libx264"]
    options = X264_OPTIONS | {"g": KEY_FRAME_SECONDS * RATE, "c:a": "aac", "movflags": "+faststart"}
    options |= {f"{name}:a": value for name, value in AAC_OPTIONS.items()}
    command += [word for name, value in options.items() for word in (f"-{name}", value)]
    return list(map(str, [*command, out]))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[10, 60])
    parser.add_argument("--ffmpeg", default="ffmpeg")
    parser.add_argument("source", nargs="?", type=Path)
    parser.add_argument("--cut", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cut:
        return cut(options.cut)
    from clipgist.editing.source import measure_frames

    short = excerpt("1080p", options.source, EXCERPT_SECONDS)
    stats = measure_frames(str(short))
    markdown.header("", "Time", "CPU time", "Peak memory")
    for number, minutes in enumerate(options.minutes):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            video = long_video(options.ffmpeg, short, 60 * minutes, folder)
            (folder / "result.pickle").write_bytes(pickle.dumps(scored(video, 60 * minutes, stats)))
            ours = json.loads(
                subprocess.check_output([sys.executable, "-m", "benchmarks.reel", "--cut", folder])
            )
            summary = json.loads((folder / "out/highlights.json").read_text())
            markdown.row(
                f"All the files, for a reel of {summary['reel_s']:.0f} s from {minutes} minutes",
                f"{ours['seconds']:.1f} s",
                f"{ours['cpu']:.1f} s",
                f"{ours['mb']:.0f} MB",
            )
            if number == 0:
                command = ffmpeg_command(options.ffmpeg, video, summary["segments"], folder / "theirs.mp4")
                began = time.perf_counter()
                used = cpu_seconds()
                subprocess.run(command, check=True)
                seconds = time.perf_counter() - began
                cpu = cpu_seconds() - used
                markdown.row("The same reel alone, by `ffmpeg`", f"{seconds:.1f} s", f"{cpu:.1f} s", "")
                ratios = f"{ours['seconds'] / seconds:.2f}", f"{ours['cpu'] / cpu:.2f}"
                markdown.row("clipgist's time over that of `ffmpeg`", *ratios, "")
    return None


if __name__ == "__main__":
    main()
