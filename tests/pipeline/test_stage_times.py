"""A run's summary gives each stage's time, and says what to add."""

import re
from types import SimpleNamespace

import pytest

from clipgist import extract
from clipgist.extraction import timing
from clipgist.extraction.spec import ChunkResult
from clipgist.pipeline import stage_times
from clipgist.pipeline.stage_times import StageClock, StageTime, Workers
from tests.tiny_encoders import write_tiny_timm
from tools.processes import invoke


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when the test sets `seconds`."""
    now = SimpleNamespace(seconds=0.0)
    fake = SimpleNamespace(
        **dict.fromkeys(("monotonic", "perf_counter", "process_time"), lambda: now.seconds)
    )
    monkeypatch.setattr(stage_times, "time", fake)
    monkeypatch.setattr(timing, "time", fake)
    return now


def played(now, *, start_up=10, writing=0.01, gpu=False, server=False, **a_clip):
    """The clock of a run whose 4 decoders and 2 encoders finish a clip a second for 100 s."""
    clock = StageClock()
    clock.set_workers(Workers({"decoding": 4, "encoding": 2, "keywords": 8}, lambda: gpu, server))
    a_clip.setdefault("decoder_cpu", a_clip["decoder"])
    now.seconds = start_up + sum(seconds for stage, seconds in a_clip.items() if stage != "decoder_cpu")
    for _ in range(100):
        clock.add_result(a_clip)
        with clock.timing("writing"):
            now.seconds += writing
        now.seconds += 1 - writing
    return clock


def test_a_stages_time_is_shared_among_its_workers(now):
    assert played(now, decoder=3, encoder=1, writing=0.25).stages() == {
        "start-up": StageTime(10, 1, None),
        "decoding": StageTime(75, 4, pytest.approx(75 / 103.25)),
        "encoding": StageTime(50, 2, pytest.approx(50 / 103.25)),
        "writing": StageTime(25, 1, pytest.approx(25 / 103.25)),
    }


def test_work_counts_by_the_workers_of_its_time(now):
    clock = StageClock()
    for decoders in (1, 10, 2):
        clock.set_workers(Workers({"decoding": decoders}))
        now.seconds += 5
        clock.add_result({"decoder": 5 * decoders})
    assert clock.stages()["decoding"] == StageTime(15, 10, 1)


@pytest.mark.parametrize(
    ("run", "advice"),
    [
        ({"decoder": 3.9, "encoder": 1}, "Add cores"),
        ({"decoder": 3.9, "encoder": 0.1, "gpu": True}, "Add cores"),
        ({"decoder": 1, "encoder": 1.9}, "Add a GPU"),
        ({"decoder": 1, "encoder": 1.9, "gpu": True}, "Add another GPU: encoding"),
        ({"decoder": 1, "language_model": 7.9, "gpu": True}, "Add another GPU: keywords"),
        ({"decoder": 1, "language_model": 7.9, "server": True}, "Add GPUs to the keywords' server"),
        ({"decoder": 3.9, "decoder_cpu": 0.4}, "Add a faster disk or network for the videos"),
        ({"decoder": 1, "writing": 0.9}, "Add a faster disk or network for the store"),
        ({"decoder": 3.9, "start_up": 200}, "Add nothing: most of this run was start-up"),
        ({"decoder": 1, "encoder": 0.5}, "Add nothing: no stage"),
    ],
)
def test_the_advice_follows_the_busiest_stage(now, run, advice):
    assert played(now, **run).advice().startswith(advice)


def test_a_decoder_is_not_charged_for_waiting_on_the_next_stage(now):
    def decode():
        for name in "ab":
            now.seconds += 2
            yield ChunkResult(name)

    for result in timing.timed_decode(decode):
        assert result.seconds["decoder"] == 2
        now.seconds += 50


def test_the_command_and_the_python_result_give_the_stages(walk, inline, tmp_path):
    encoder = write_tiny_timm(tmp_path / "encoder")
    summary = extract(walk, tmp_path / "a", gist_model=str(encoder), progress=False)
    start_up, *working = summary.stages.values()
    assert list(summary.stages) == ["start-up", "decoding", "encoding", "writing"]
    assert 0 < start_up.seconds < summary.seconds
    assert all(0 < stage.seconds < summary.seconds and 0 < stage.busy <= 1 for stage in working)
    again = extract(walk, tmp_path / "a", gist_model=str(encoder), progress=False)
    assert (list(again.stages), again.advice) == (["start-up"], "Add nothing: there was nothing to compute.")

    printed = invoke("extract", walk, "--out", tmp_path / "b", "--gist-model", encoder).stdout
    busy = "".join(rf" +{name} +[\d.]+ s +\d+% busy, \d+ workers?\n" for name in list(summary.stages)[1:])
    assert re.search(rf"Stages +start-up +[\d.]+ s\n{busy}Advice +Add ", printed), printed
