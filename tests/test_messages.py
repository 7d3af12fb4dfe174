"""Messages name only commands and files that someone who installed clipgist with pip has."""

import ast
import re
from pathlib import Path

import pytest

import clipgist
from clipgist.cli.app import app

SOURCE = Path(clipgist.__file__).parent
NEEDS_A_CHECKOUT = re.compile(
    r"(`|<code>|\$ )make \w|\bmake [\w-]+ [A-Z]+=|Makefile|-m (tools|benchmarks)\b|"
    r"(?<![\w/.])(\.venv|benchmarks|deploy|docs|examples|jobs|k8s|services|tests|tools)/[\w/.-]*\w\.\w"
)


def texts_of(path):
    """A page's whole text, or a module's strings other than its docstrings."""
    if path.suffix != ".py":
        return [path.read_text()]
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


@pytest.fixture(scope="module")
def texts():
    paths = (path for suffix in ("py", "html", "js", "json") for path in SOURCE.rglob(f"*.{suffix}"))
    return [text for path in paths for text in texts_of(path)]


def test_none_needs_a_checkout(texts):
    assert len(texts) > 1000
    assert [found[0] for text in texts if (found := NEEDS_A_CHECKOUT.search(text))] == []


def test_each_command_that_they_name_exists(texts):
    named = {name for text in texts for name in re.findall(r"`clipgist ([a-z]+)", text)}
    assert {"extract", "train"} <= named <= {command.name for command in app.registered_commands}


@pytest.mark.parametrize(
    "text", ["with `make demo`", "make model LINKS=FILE", "python jobs/extract.py", "See docs/labels.md"]
)
def test_each_way_of_needing_one_is_noticed(text):
    assert NEEDS_A_CHECKOUT.search(text)
