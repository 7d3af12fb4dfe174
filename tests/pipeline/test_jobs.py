"""`ray job submit` against a real head with one CPU."""

import shutil
import subprocess

import pytest

from tests.stores import assert_same, vectors
from tools.processes import ROOT, Cluster, clipgist


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "jobs", folder / "jobs")
    return folder


@pytest.fixture(scope="module")
def cluster(project):
    with Cluster("--num-cpus=1", cwd=project, dashboard=True) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def submit(cluster, project):
    def submit(*arguments):
        command = ["ray", "job", "submit", "--address", cluster.dashboard, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=project, env=cluster.env, capture_output=True, text=True, timeout=300
        )
        return done.returncode, done.stdout + done.stderr

    return submit


def test_the_job_says_where_it_looks_for_videos(tmp_path):
    done = subprocess.run([ROOT / "jobs/extract.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "no videos at ./videos" in done.stderr
    assert "Put videos there" in done.stderr


@pytest.fixture(scope="module")
def submitted(submit, project, walk):
    """The store that the job makes when it is given no arguments."""
    (project / "videos").mkdir()
    shutil.copy(walk, project / "videos")
    status, log = submit("jobs/extract.py")
    assert status == 0, log
    return project / "store"


def test_submitting_the_script_alone(submitted):
    assert len(vectors(submitted)) == 5


@pytest.mark.long
def test_submitting_with_a_working_folder_gives_the_same_store(submit, submitted, tmp_path):
    status, log = submit(
        "--working-dir", ".", "--", "python", "jobs/extract.py", "videos", "--out", tmp_path / "s"
    )
    assert status == 0, log
    assert_same(tmp_path / "s", submitted)


@pytest.mark.usefixtures("submitted")
def test_a_store_in_the_temporary_working_folder_is_refused(submit):
    status, log = submit("--working-dir", ".", "--", "python", "jobs/extract.py")
    assert status != 0
    assert "which Ray deletes" in log


def test_a_path_that_a_worker_cannot_see_is_reported_before_any_work(cluster, walk, tmp_path):
    """The worker has a mount namespace of its own, in which an empty folder covers the videos."""
    hide = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        walk.parent,
    ]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"], capture_output=True).returncode:
        pytest.skip("this system does not allow mount namespaces")
    cluster.add_node(wrapper=hide)
    status, _, messages = clipgist(
        "extract", walk, "--out", tmp_path, "--address", cluster.address, env=cluster.env
    )
    assert (status, vectors(tmp_path)) == (2, {})
    assert f"cannot see {walk}" in messages
