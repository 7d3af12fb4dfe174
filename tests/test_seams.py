"""No module outside a feature's or a kind's own asks which one it has."""

import ast
import re
from pathlib import Path

import pytest

import clipgist
from clipgist.features.registry import FEATURES
from clipgist.models.kinds.registry import MODEL_KINDS

SOURCE = Path(clipgist.__file__).parent
CLASSES = [*FEATURES.built_in(), *MODEL_KINDS.built_in()]
NAMES = {one.kind for one in CLASSES}
MODULES = {one.__module__ for one in CLASSES}
# These words have other meanings there: a unit of time, a route's output, and the name of a baseline.
OTHER_MEANINGS = {
    "eye_tracking/readers/video_fixations.py": {"frames"},
    "eye_tracking/readers/clocks.py": {"frames"},
    "serving/scoring.py": {"attention"},
    "models/fitted.py": {"ridge"},
}


def switches(code):
    """The implementations that some code imports, or whose names it compares or matches anything with."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found |= MODULES & {prefix[:-1], *(prefix + alias.name for alias in node.names)}
        compared = []
        if isinstance(node, ast.Compare):
            compared = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            compared = [node.value]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "startswith":
            compared = node.args
        for value in (item for side in compared for item in getattr(side, "elts", [side])):
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                found |= NAMES & {value.value.rstrip(":.")}
    return found


def test_no_other_module_asks():
    asking = {}
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        if "clipgist." + name.removesuffix(".py").replace("/", ".") not in MODULES:
            asking[name] = switches(path.read_text()) - OTHER_MEANINGS.get(name, set())
    assert len(asking) > 200
    assert {name: found for name, found in asking.items() if found} == {}


def test_no_page_asks():
    comparison = re.compile(rf"""\bkind\s*[!=]==?\s*["']({"|".join(NAMES)})["']""")
    pages = [path for suffix in ("html", "js") for path in SOURCE.rglob(f"*.{suffix}")]
    assert pages
    assert [path.name for path in pages if comparison.search(path.read_text())] == []


@pytest.mark.parametrize(
    "code",
    [
        "from clipgist.features.audio import Audio",
        "from clipgist.features import audio",
        "import clipgist.models.kinds.vivit",
        "card.kind != 'ridge'",
        "name in ('gist', 'other')",
        "pathway.startswith('gist:')",
        "match kind:\n case 'embed': pass",
    ],
)
def test_each_way_of_asking_is_noticed(code):
    assert switches(code)
