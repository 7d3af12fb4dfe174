"""The order in which requests share a replica, and how their decoders are paused and stopped."""

import asyncio
import time
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist.serving import turns as module
from clipgist.serving.jobs.worker import ProgressMeter
from clipgist.serving.turns import Turns
from clipgist.serving.work import Work
from clipgist.video.frames import run_guarded
from clipgist.video.process import decoder_pool
from tests.serving.counting import count_forever


@given(st.lists(st.floats(0.1, 1e4), min_size=1, max_size=30), st.integers(1, 5), st.sampled_from([4, 1e9]))
def test_the_cheapest_work_and_equals_go_in_order_of_arrival(costs, slots, spread):
    line = Turns(slots, spread)
    with ExitStack() as stack:
        turns = [stack.enter_context(line.join(cost, since)) for since, cost in enumerate(costs, 1)]
        cheapest = sorted(turns, key=lambda turn: turn.cost)[:slots]
        expected = {turn for turn in cheapest if turn.cost <= spread * min(costs)}
        assert {turn for turn in turns if turn.granted.is_set()} == expected
    assert not line


def test_started_work_gives_way_only_to_much_cheaper_work_and_never_starves(monkeypatch):
    monkeypatch.setattr(module, "_STARVED_SECONDS", 0.01)

    async def run():
        line = Turns(1)
        with line.join(10, 1) as oldest:
            await line.wait(oldest)
            with line.join(6, 2) as similar:
                assert (oldest.granted.is_set(), similar.granted.is_set()) == (True, False)
                with line.join(4, 3) as cheap:
                    assert (oldest.granted.is_set(), cheap.granted.is_set()) == (False, True)
                    await asyncio.wait_for(line.wait(oldest), 5)
                    with pytest.raises(TimeoutError):
                        await asyncio.wait_for(line.wait(similar), 0.1)

    asyncio.run(run())


def test_a_decoder_stands_still_out_of_turn_and_is_killed_with_its_request(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_STARVED_SECONDS", 1000)
    (counter := tmp_path / "counter").touch()

    async def until(is_moving):
        async with asyncio.timeout(60):
            while True:
                size = counter.stat().st_size
                await asyncio.sleep(0.5)
                if (counter.stat().st_size > size) == is_moving:
                    return counter.stat().st_size

    async def run():
        line = Turns(1)
        with line.join(1000) as turn:
            task = asyncio.create_task(Work(line, turn).run(list, run_guarded(count_forever, str(counter))))
            await until(is_moving=True)
            with line.join(1):
                paused = await until(is_moving=False)
            assert await until(is_moving=True) > paused
            task.cancel()
            return await until(is_moving=False)

    stopped = asyncio.run(run())
    time.sleep(0.3)
    assert counter.stat().st_size == stopped
    decoder_pool.close()


def test_the_time_left_follows_the_recent_speed():
    now = 0
    meter = ProgressMeter(lambda: now)
    assert meter.seconds_left() is None
    for now in range(1, 201):
        meter.advance(now / 1000 if now <= 100 else 0.1 + (now - 100) / 250)
        left = meter.seconds_left()
        if now in (100, 200):
            assert left == pytest.approx({100: 900, 200: 125}[now], rel=0.02)
    now += 60
    assert meter.seconds_left() is None
