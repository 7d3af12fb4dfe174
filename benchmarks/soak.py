"""Good, corrupt, oversized and abandoned uploads, and jobs, at three times capacity while replicas die."""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.serve import poster, timed, under_load
from tools.isolation import isolated
from tools.processes import family, kill, title, wait_for
from tools.service import Service, serve
from tools.synthetic import made_up_model

LIMIT_MB = 20
JOB_SECONDS = 60
MEMORY_GROWTH = 1.1
# Nothing deletes a job's files while the Api replica is being replaced, but no route gives them either.
OVERDUE_SECONDS = 60
# The good uploads alone come at three times capacity. The rest come on top.
SHARES = {
    "good": 6,
    "corrupt": 1,
    "oversized": 0.5,
    "chunked oversized": 0.5,
    "left midway": 1,
    "left waiting": 1,
    "job": 0.3,
    "corrupt job": 0.05,
    "cancelled job": 0.1,
}
ALLOWED = {"good": 200, "corrupt": 422, "oversized": 413, "chunked oversized": 413}


def upload(service: Service, kind: str, clip: bytes, score: float) -> str:
    """How it ended. Anything that starts with WRONG is a fault."""
    if kind.endswith("job"):
        try:
            return follow_job(service, kind, clip, score)
        except Exception as error:
            return f"WRONG {error!r}"
    if kind.startswith("left"):
        with service.sending(clip if kind == "left waiting" else clip[: len(clip) // 2], len(clip)):
            time.sleep(0.3)
        return "gone"
    bodies = {
        "good": lambda: clip,
        "corrupt": lambda: clip[: len(clip) // 2],
        "oversized": lambda: bytes(LIMIT_MB * 10**6 + 1),
        "chunked oversized": lambda: (bytes(10**6) for _ in range(LIMIT_MB + 1)),
    }
    try:
        response = service.client.post("/v1/score", content=bodies[kind](), timeout=120)
        status, body = response.status_code, response.json()
    except Exception as error:
        return f"WRONG {error!r}"
    if status in (429, 503):
        is_right = "retry-after" in response.headers and body["detail"]
    else:
        is_right = status == ALLOWED[kind] and (
            abs(body["score"] - score) < 0.005 if status == 200 else body["detail"]
        )
    return str(status) if is_right else f"WRONG {status} {body}"


def follow_job(service: Service, kind: str, clip: bytes, score: float) -> str:
    """See a job from its upload to its expiry. Raise if it is lost or wrong at any point."""
    posted = service.client.post(
        "/v1/jobs", content=clip[: len(clip) // 2] if kind == "corrupt job" else clip
    )
    if posted.status_code in (429, 503):
        return str(posted.status_code)
    route = f"/v1/jobs/{posted.raise_for_status().json()['id']}"

    def ask(method: str, path: str = ""):
        while (response := service.client.request(method, route + path)).status_code in (429, 503):
            time.sleep(1)
        return response

    if kind == "cancelled job":
        # If the first answer was lost with its replica, the second request finds the job gone.
        assert ask("DELETE").status_code in (204, 404)
        response = ask("GET")
        assert response.status_code == 404 or response.json()["status"] == "cancelled"
        return "cancelled"
    job = wait_for(lambda: (job := ask("GET").raise_for_status().json())["expires_at"] and job, 600, 2)
    expiry = datetime.fromisoformat(job["expires_at"]).timestamp()
    if kind == "corrupt job":
        assert (job["status"], "video: " in job["error"]) == ("failed", True), job
    else:
        assert job["status"] == "done", job["error"]
        assert abs(job["result"]["score"] - score) < 0.005
        reel = ask("GET", "/reel.mp4?seconds=1")
        assert reel.content[4:8] == b"ftyp" or (reel.status_code == 404 and time.time() > expiry), reel.text
    time.sleep(max(expiry - time.time(), 0) + 0.1)
    assert ask("GET").status_code == 404
    return job["status"]


def health(service: Service) -> str:
    try:
        return str(service.client.get("/healthz").status_code)
    except Exception as error:
        return f"WRONG {error!r}"


def overdue_seconds(service: Service) -> float:
    """How long ago the job expired that is still on the disk, if there is one."""
    overdue = 0.0
    with suppress(FileNotFoundError):
        for ending in service.jobs.glob("*/ending.json"):
            expiry = datetime.fromisoformat(json.loads(ending.read_bytes())["expires_at"])
            overdue = max(overdue, time.time() - expiry.timestamp())
    return overdue


def memory(service: Service) -> Counter:
    """Megabytes by kind of process, counting shared pages once."""
    found = Counter()
    for process in family(service.process):
        with suppress(OSError, KeyError):
            name = next(
                (n for n in ("Proxy", "Api", "Decoder", "Encoder", "video.process") if n in title(process)),
                "other",
            )
            sizes = dict(
                re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{process.pid}/smaps_rollup").read_text())
            )
            found[name] += (int(sizes["Pss"]) - int(sizes["Pss_Shmem"])) * 1024 // 10**6
            found["object store"] += int(sizes["Pss_Shmem"]) * 1024 // 10**6
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help="a video to make the clip from")
    parser.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    clip, chance = footage.excerpt("360p", arguments.source, 10), random.Random(0)
    with ExitStack() as stack:
        stack.enter_context(isolated())
        score = (
            made_up_model(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
            .score(clip)
            .score
        )
        options = [
            "--model",
            folder / "model",
            "--max-upload-mb",
            LIMIT_MB,
            "--job-hours",
            JOB_SECONDS / 3600,
        ]
        service, data = stack.enter_context(serve(*options)), clip.read_bytes()
        times, seconds = under_load(poster(service, clip), 10)
        rate = 3 * len(times) / seconds * sum(SHARES.values()) / SHARES["good"]
        # The first job and the first reel load code that stays.
        service.job_when(first := service.start_job(clip))
        service.client.get(f"{first}/reel.mp4?seconds=1").raise_for_status()
        time.sleep(10)
        before, began, sent = memory(service), time.monotonic(), []
        kills = {0.15: "Decoder", 0.3: "Encoder", 0.45: "Api", 0.6: "Decoder"}
        probes, statuses, peaks = [], Counter(), Counter()

        def watch() -> None:
            while (share := (time.monotonic() - began) / arguments.seconds) < 1:
                probes.append(timed(lambda: statuses.update([health(service)])))
                if len(probes) % 10 == 0:
                    now = memory(service)
                    peaks.update(
                        Counter(
                            memory=now.total(),
                            overdue=overdue_seconds(service),
                            disk=sum(service.held_uploads()) // 10**6,
                        )
                        - peaks
                    )
                if kills and share > min(kills):
                    victims = service.processes(f"ServeReplica:clipgist:{kills.pop(min(kills))}")
                    assert victims
                    kill(victims)
                time.sleep(0.5)

        with ThreadPoolExecutor(600) as pool:
            watching = pool.submit(watch)
            while len(sent) < rate * arguments.seconds:
                time.sleep(max(began + len(sent) / rate - time.monotonic(), 0))
                [kind] = chance.choices(list(SHARES), list(SHARES.values()))
                sent.append((kind, pool.submit(upload, service, kind, data, score)))
            watching.result()
        endings = Counter((kind, future.result()) for kind, future in sent)
        wait_for(lambda: not service.held_uploads(), 30)
        assert upload(service, "good", data, score) == "200"
        time.sleep(10)
        with suppress(AssertionError):
            wait_for(lambda: not any(service.jobs.iterdir()), JOB_SECONDS + 30, 1)
        left = [path.name for path in service.jobs.rglob("*")]
        after = memory(service)
        print(f"Capacity {len(times) / seconds:.1f} a second; {len(sent):,} uploads at {rate:.1f} a second")
        for (kind, ending), count in sorted(endings.items()):
            print(f"  {kind}: {ending} x {count:,}")
        print(
            f"Health checks: {dict(statuses)}, "
            f"p99 {np.quantile(probes, 0.99):.2f} s, slowest {max(probes):.1f} s"
        )
        print(f"Peaks: {peaks['memory']:,} MB of memory, and {peaks['disk']:,} MB of uploads on disk.")
        print(f"A job's files outlasted its expiry by {peaks['overdue']:.0f} s at most. Left now: {left}")
        print(
            f"Memory before: {before.total():,} MB {dict(before)}\n"
            f"Memory after: {after.total():,} MB {dict(after)}"
        )
        is_wrong = any(ending.startswith("WRONG") for _, ending in endings) or set(statuses) - {"200", "503"}
        logged = service.log.read_text().count("status=500")
        print(f"The service logged {logged} errors of its own.")
        has_grown = after.total() > MEMORY_GROWTH * before.total()
        sys.exit(bool(is_wrong or logged or left) or has_grown or peaks["overdue"] > OVERDUE_SECONDS)


if __name__ == "__main__":
    main()
