import gc
import json
import os
import signal
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.savings import remember_encodings, tune_this_process
from tools.isolation import isolated

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ.get("CLIPGIST_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
REAL_VIDEOS = REAL_DATA / "videos"
GROUPS = {"service": "service", "planted": "service", "s3": "buckets", "bucket": "buckets"}
SLOWEST = (
    "tests/serving/",
    "tests/pipeline/",
    "tests/features/test_accuracy.py",
    "tests/models/",
    "tests/store/",
    "tests/test_",
    "tests/video/",
)


def pytest_configure(config):
    stack = ExitStack()
    stack.enter_context(isolated())
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Ray lowers its workers' priority, and the tests that run beside them would starve them.
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
    if config.getoption("numprocesses", None):
        # Each worker has one core, on which a second thread of BLAS or torch would only spin.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
    monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
    tune_this_process(monkeypatch)
    remember_encodings(monkeypatch)
    config.add_cleanup(stack.close)


def pytest_collection_finish():
    # The libraries that are loaded by now stay, so the garbage collector need not look through them again.
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker: those of a file, and those of each of `GROUPS`."""
    for item in items:
        groups = (group for fixture, group in GROUPS.items() if fixture in item.fixturenames)
        item.add_marker(pytest.mark.xdist_group(next(groups, item.path.stem)))
    # The slowest files go first, so that neither worker is left with one of them at the end.
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not REAL_VIDEOS.is_dir():
        pytest.skip("set CLIPGIST_TEST_DATA to a folder of real data: see CONTRIBUTING.md#test-data")


@pytest.fixture(scope="session")
def walk(tmp_path_factory):
    """31 s of H.264 at 160x96 and 10 frames a second, with a key frame every 2 s: five clips."""
    from clipgist.synthetic.footage import write_walk

    path = tmp_path_factory.mktemp("walk") / "walk.mp4"
    write_walk(path, seconds=31, size=(160, 96), rate=10)
    return path


@pytest.fixture(scope="session")
def child():
    from clipgist.video.process import DecoderProcess

    with closing(DecoderProcess()) as child:
        yield child


@pytest.fixture(scope="session")
def made_up(tmp_path_factory):
    """A store of eight labelled videos whose made-up features follow their labels. Do not change it."""
    from tools.synthetic import made_up_infos, write_store

    path = tmp_path_factory.mktemp("made-up") / "store"
    return write_store(path, made_up_infos(8, 200), signal=1, windows=["1", "full"])


@pytest.fixture(scope="session")
def model(tmp_path_factory, made_up):
    """The folder of a ridge model. It scores real features, though it means nothing by it."""
    from clipgist import train

    train(made_up, path := tmp_path_factory.mktemp("models") / "replay", features="gist", progress=False)
    return path


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """A folder of 8 videos with a planted ball, their label files, and a `store` with gist and frames."""
    from clipgist import add_labels, extract
    from tools.planted import footage, write_planted

    write_planted(folder := tmp_path_factory.mktemp("planted"), 8, footage())
    with pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        extract(
            folder / "videos", folder / "store", features="gist,frames", frames_per_clip=4, progress=False
        )
    add_labels(folder / "store", [folder / "memento.json", folder / "responses.csv"])
    return folder


@pytest.fixture(scope="session")
def networks(planted):
    """The folders of a tiny model of each kind of network, by kind. They have hardly learnt."""
    from clipgist import train

    shapes = {"attention": {"segments": 3}, "vivit": {"size": 32, "snippets": 2, "blocks": 2}}
    for kind, shape in shapes.items():
        train(planted / "store", planted / kind, kind=kind, width=32, epochs=3, batch_size=1, **shape)
    return {kind: planted / kind for kind in shapes}


@pytest.fixture
def chat(monkeypatch):
    """A stand-in for a server of keywords. A client in this process backs off from it without the wait."""
    from clipgist.encoders.keywords import server
    from tools.chat_server import ChatServer

    monkeypatch.setattr(server, "RETRY", server.RETRY.new(backoff_factor=0.01, backoff_jitter=0))
    with ChatServer() as running:
        yield running


@dataclass
class StandIn:
    """The folder through which a test watches and steers tools/vllm_stand_in, and a model for it."""

    folder: Path
    model: Path

    def starts(self):
        """Gives the options of each start so far."""
        path = self.folder / "starts"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    @contextmanager
    def holding(self):
        """Keeps requests unanswered until the block ends, or until the function that it gives is called."""
        (hold := self.folder / "hold").touch()
        try:
            yield hold.unlink
        finally:
            hold.unlink(missing_ok=True)


def stand_in_for_vllm(folder, monkeypatch):
    root = Path(__file__).parents[1]
    (model := folder / "model").mkdir()
    (model / "config.json").write_text('{"model_type": "llava_onevision"}')
    monkeypatch.syspath_prepend(root / "tools/vllm_stand_in")
    monkeypatch.setenv("PYTHONPATH", f"{root}/tools/vllm_stand_in:{root}", prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_FOLDER", str(folder))
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    # The logs of failures go there.
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return StandIn(folder, model)


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    return stand_in_for_vllm(tmp_path, monkeypatch)


@pytest.fixture
def inline(monkeypatch):
    return run_inline(monkeypatch)


def run_inline(monkeypatch):
    """Makes `extract` run every job in this process, without Ray. Gives the clips that it decodes."""
    from clipgist.extraction.spec import Clip
    from clipgist.pipeline import local_executor, rounds

    decoded = []

    def run_local(*arguments, **options):
        for item in local_executor.run_local(*arguments, **options):
            decoded.extend([item] * isinstance(item, Clip))
            yield item

    monkeypatch.setattr(rounds, "run_local", run_local)
    monkeypatch.setattr(rounds, "needs_ray", lambda *_: False)
    return decoded
