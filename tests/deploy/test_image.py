"""The Dockerfile and the Compose files."""

import json
import os
import re
import secrets
import shutil
import subprocess
from functools import partial

import pytest

from clipgist import load_model, open_store
from tests.deploy.dockerfile import Builder, copy_context, read_stages
from tests.deploy.manifests import render
from tests.programs import needs
from tools.isolation import ENVIRONMENT
from tools.processes import ROOT, Cluster, free_port
from tools.service import launch

TARGETS = ("cpu", "gpu", "vllm")


def compose(*files, **env):
    options = [f"--file={ROOT / 'deploy' / name}" for name in ("compose.yaml", *files)]
    command = ["docker-compose", *options, f"--env-file={os.devnull}", "config", "--format=json"]
    return json.loads(subprocess.check_output(command, env={"PATH": os.environ["PATH"]} | env))["services"]


def test_everything_is_pinned():
    stages = read_stages()
    outside = {base for base, _ in stages.values()} - set(stages)
    assert [bool(re.fullmatch(r"[\w/]+:\d+\.\d+\S*", image)) for image in outside] == [True, True]
    for file in (ROOT / "deploy/pins").iterdir():
        lines = [line for line in file.read_text().splitlines() if not line.startswith("#")]
        assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []


@needs("kubectl")
@pytest.mark.parametrize("target", TARGETS)
def test_a_target_runs_as_the_user_of_the_pods(target):
    [user] = [rest for verb, rest in read_stages()[target][1] if verb == "USER"]
    contexts = [pod["spec"]["securityContext"] for pod in render("gpu").pods().values()]
    assert {f"{context['runAsUser']}:{context['runAsGroup']}" for context in contexts} == {user}
    assert not user.startswith("0")


def test_the_context_holds_what_is_copied_and_little_else(tmp_path):
    context = copy_context(tmp_path / "context")
    copies = [rest.split() for _, steps in read_stages().values() for verb, rest in steps if verb == "COPY"]
    sources = [source for words in copies if not words[0].startswith("--from") for source in words[:-1]]
    assert [source for source in sources if not list(context.glob(source))] == []
    assert {path.name for path in context.iterdir()} == {source.split("/")[0] for source in sources}


@needs("docker-compose")
@pytest.mark.parametrize("target", TARGETS)
def test_compose_builds_the_target_and_has_no_key_of_its_own(target):
    services = compose(*["compose.gpu.yaml"] * (target != "cpu"), TARGET=target)
    assert {service["image"] for service in services.values()} == {f"clipgist:{target}"}
    assert {"gpus" in service for service in services.values()} == {target != "cpu"}
    serve = services["serve"]
    assert (serve["build"]["context"], serve["build"]["target"]) == (str(ROOT), target)
    assert set(serve["environment"].values()) == {None}
    assert [port["host_ip"] for port in serve["ports"]] == ["127.0.0.1"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if os.geteuid() or not (shutil.which("debootstrap") and shutil.which("micromamba")):
        pytest.skip("following the Dockerfile needs root, debootstrap and micromamba")
    folder = tmp_path_factory.mktemp("image")
    try:
        yield Builder(folder).build("cpu")
    finally:
        shutil.rmtree(folder)


def volumes(folder, *paths):
    for path in paths:
        (folder / path[1:]).mkdir(parents=True)
        (folder / path[1:]).chmod(0o777)
    return {path: folder / path[1:] for path in paths}


@pytest.mark.long
def test_the_cpu_image_has_no_cuda_and_has_what_kuberay_calls(image):
    listed = image.run(["pip", "list", "--format=freeze"]).lower()
    assert "\nray==" in listed
    assert re.findall(r"(?m)^(?:nvidia|cuda|triton).*", listed) == []
    assert [*image.root.rglob("libcuda*.so*"), *image.root.rglob("libtorch_cuda*")] == []
    code = "import torch, torchvision.transforms.v2, sentence_transformers; print(torch.version.cuda)"
    assert image.run(["python", "-c", code]) == "None\n"
    for shell in ("-c", "-lc"):
        assert image.run(["/bin/bash", shell, "id --user && command -v ray wget"]).split() == [
            *("10001", "/opt/env/bin/ray", "/usr/bin/wget")
        ]


@pytest.fixture
def pod(image, tmp_path):
    """Options that run a command as a head pod does, offline, so that weights are found through its links."""
    spec = render().pods()["clipgist-extract-head"]["spec"]
    [container, *_], [linking] = spec["containers"], spec["initContainers"]
    paths = [mount["mountPath"] for mount in container["volumeMounts"]]
    env = {variable["name"]: variable.get("value") or secrets.token_hex(32) for variable in container["env"]}
    env |= {name: value for name, value in os.environ.items() if name == "RAY_worker_niceness"}
    mounted = volumes(tmp_path, "/data", "/videos", *paths)
    options = {"volumes": mounted, "read_only": True, "env": ENVIRONMENT | env | {"HF_HUB_OFFLINE": "1"}}
    for _ in range(2):  # A shared volume is linked by every pod.
        image.run(linking["command"], **options)
    return options


@pytest.mark.long
@needs("kubectl")
def test_the_cpu_image_is_a_ray_head_and_a_submitter(image, pod, walk, tmp_path):
    shutil.copy(walk, pod["volumes"]["/videos"])
    token = {name: value for name, value in pod["env"].items() if name.startswith("RAY_AUTH")}
    submitter = {
        "volumes": volumes(tmp_path / "submitter", "/tmp"),
        "read_only": True,
        "env": ENVIRONMENT | token,
    }
    with Cluster("--num-cpus=1", dashboard=True, through=partial(image.command, **pod)) as head:
        job = ["python", "jobs/extract.py", "/videos", "--out", "/data/store"]
        image.run(["ray", "job", "submit", "--address", head.dashboard, "--", *job], **submitter)
        assert image.run(["wget", "-qO-", f"{head.dashboard}/api/gcs_healthz"], **pod) == "success"
    assert open_store(pod["volumes"]["/data"] / "store").gist().num_rows == 5


@pytest.mark.long
@needs("kubectl", "docker-compose")
def test_the_cpu_image_runs_the_demo_and_composes_commands(image, pod):
    mounted, options = pod["volumes"], pod | {"env": pod["env"] | {"CLIPGIST_API_KEY": "key"}}
    image.run(["clipgist", "demo", "--out", "/data/demo"], **options)
    assert json.loads((mounted["/data"] / "demo/study/results.json").read_text())["headline"]["r2"] > 0.5

    shutil.copytree(mounted["/data"] / "demo/videos", mounted["/videos"], dirs_exist_ok=True)
    services, port = compose(), free_port()
    for name in ("extract", "train"):
        image.run(services[name]["command"], **options)
    serve = [word.replace("0.0.0.0", "127.0.0.1") for word in services["serve"]["command"]]
    probe = [word.replace(":8000", f":{port}") for word in services["serve"]["healthcheck"]["test"][1:]]
    walk = mounted["/data"] / "demo/new-walk.mp4"
    with launch(image.command([*serve, "--port", port], **options), port) as service:
        assert "ready" in image.run(probe, **options)
        assert service.post(walk).status_code == 401
        answer = service.post(walk, headers={"Authorization": "Bearer key"}).json()
    # The image's PyTorch is another build than this one.
    expected = [clip.score for clip in load_model(mounted["/data"] / "model").score(walk).clips]
    assert [clip["score"] for clip in answer["clips"]] == pytest.approx(expected, abs=1e-3)
