import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import __main__ as runner
from tools.processes import ROOT


@pytest.mark.long
def test_the_gpu_check_runs_without_ray_or_weights():
    script = (
        "import runpy, sys; sys.modules.update(ray=None, av=None, pyarrow=None, huggingface_hub=None); "
        "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    )
    options = ["--device", "cpu", "--batch-sizes", "2", "--seconds", "0.1", "--random-weights"]
    options += ["--only", "gist", "frames"]
    output = subprocess.check_output([sys.executable, "-c", script, *options], cwd=ROOT, text=True)
    assert re.findall(r"\| `(\w+)` \| [\d.]+ \| [\d,]+ \([\d.]+x\) \|", output) == ["gist", "frames"]


PAGE = """<!-- processor -->
<!-- end -->
Before.
<!-- table timings -->
<!-- end -->
Between.
<!-- table search -->
<!-- end -->
"""
HEADER = "| Feature | Interface | Time |\n|---|---|---|\n"


@pytest.fixture
def bench(tmp_path, monkeypatch, walk):
    """Run `python -m benchmarks` on a page of its own, with benchmarks that print what they are told to."""
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").touch()
    (page := tmp_path / "page.md").write_text(PAGE)
    monkeypatch.setattr(runner, "PAGE", page)
    monkeypatch.setattr(runner, "ROOT", tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(name, rows, *options, status=0, machine="an abacus"):
        (tmp_path / f"benchmarks/{name}.py").write_text(f"print({HEADER + rows!r}); exit({status})")
        monkeypatch.setattr(runner, "processor", lambda: machine)
        assert runner.main([name, str(walk), *options]) == status
        return page.read_text()

    return run


def test_a_benchmark_replaces_its_own_table_and_names_the_processor(bench):
    bench("timings", "| old | Python | 1 s |")
    bench("search", r"| \1 | Python | 2 s |")
    page = bench("timings", "| new | Python | 3 s |")
    assert "old" not in page
    assert page.index("Before.") < page.index("| new |") < page.index("Between.") < page.index(r"| \1 |")
    assert "The tables were measured on an abacus." in page
    assert bench("search", "| half | Python | 4 s |", status=1) == page
    page = bench("search", "| other | Python | 5 s |", machine="a slide rule")
    assert "- Measured on an abacus: `timings`.\n- Measured on a slide rule: `search`." in page


def test_rows_of_timings_can_be_renewed_alone(bench):
    bench("timings", "| a | Python | 1 s |\n| a | HTTP | failed |\n| b | HTTP | 3 s |", status=1)
    page = bench("timings", "| a | HTTP | 2 s |", "--only", "a, HTTP")
    assert f"\n{HEADER}| a | Python | 1 s |\n| a | HTTP | 2 s |\n| b | HTTP | 3 s |\n" in page


def test_a_row_of_timings_that_fails_costs_only_its_cell(capsys, monkeypatch):
    from benchmarks.timings import __main__ as timings
    from benchmarks.timings.rows import Row

    def prepare(source):
        assert source.name != "small", "too small"
        return int

    monkeypatch.setattr(timings, "least_seconds", lambda *_: 2)
    rows = [Row(name, Path, print, "Python", prepare) for name in ("a", "skipped", "b")]
    assert timings.print_rows(rows, "^[ab], Python") == 2
    printed = capsys.readouterr()
    assert printed.out == "| a | Python | failed | 2.0 s (1.00) |\n| b | Python | failed | 2.0 s (1.00) |\n"
    assert "too small" in printed.err
