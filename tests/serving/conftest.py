import json
from contextlib import ExitStack

import cv2
import pytest

from benchmarks.footage import looped
from tests import media
from tools.service import serve

_STOP_SERVICE = pytest.StashKey()


@pytest.fixture(scope="session")
def invented(tmp_path_factory, made_up):
    """A second model, of another window, whose card says that its labels were invented.

    The card also puts the usual score and the labels' spread so low that any video's peak stands out.
    """
    from clipgist import train
    from clipgist.models.card import INVENTED

    train(made_up, path := tmp_path_factory.mktemp("models") / "other", features="gist:1", progress=False)
    card = json.loads((path / "model.json").read_text())
    card["trained_on"] |= {"target_mean": -10, "target_std": 0}
    (path / "model.json").write_text(json.dumps(card | {"warnings": [INVENTED]}))
    return path


@pytest.fixture(scope="session")
def long_video(tmp_path_factory):
    """170 s of 1080p in a small file, which takes many seconds to decode."""
    folder = tmp_path_factory.mktemp("long")
    images = [cv2.resize(media.street(3)[0], (1920, 1080))] * 60
    second = media.write(
        folder / "part.mp4", images, rate=30, options={"crf": "40", "g": "60", "preset": "ultrafast"}
    )
    return looped(second, folder / "long.mp4", 170)


@pytest.fixture(scope="session")
def service(request, model, invented, networks):
    """It ends with the last test that uses it, because an idle Ray Serve takes a fifth of a core."""
    limits = ["--max-upload-mb", 5, "--max-minutes", 3, "--max-uploads", 4, "--idle-seconds", 6]
    *_, last = (item for item in request.session.items if "service" in item.fixturenames)
    with ExitStack() as stack:
        last.stash[_STOP_SERVICE] = stack.close
        yield stack.enter_context(serve("--model", model, f"demo={invented}", *networks.values(), *limits))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    if stop := item.stash.get(_STOP_SERVICE, None):
        stop()
