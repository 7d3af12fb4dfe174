"""What a real API server makes of the manifests, under the restricted Pod Security level."""

import base64
import gzip
import json
import re
import subprocess
from copy import deepcopy

import pytest

from deploy.wait_for_job import state_of
from tests.conftest import REAL_DATA
from tests.deploy.apiserver import api_server
from tests.deploy.manifests import OVERLAYS, cluster_of, render
from tests.programs import needs
from tools.processes import ROOT

pytestmark = needs("kubectl", "kube-apiserver", "etcd")

DRY = "--dry-run=server"
RAY = ("RayJob", "RayService")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has the namespace and its accounts, which a dry run needs."""
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        assert server.send("apply", render().of_kind("Namespace", "ServiceAccount"))[0] == 0
        # A controller would make this one.
        assert server.kubectl("create", "serviceaccount", "default", "--namespace=clipgist")[0] == 0
        yield server


@pytest.fixture(scope="module")
def kuberay(server):
    if not (files := sorted((REAL_DATA / "kuberay").glob("ray.io_*.yaml*"))):
        pytest.skip("needs KubeRay's definitions in $CLIPGIST_TEST_DATA: see CONTRIBUTING.md#test-data")
    texts = [(gzip.open if file.suffix == ".gz" else open)(file, "rt").read() for file in files]
    assert server.kubectl("create", "--filename=-", input="\n---\n".join(texts))[0] == 0
    assert server.kubectl("wait", "--for=condition=Established", "crd", "--all")[0] == 0
    return server


@pytest.mark.parametrize("overlay", OVERLAYS)
@pytest.mark.parametrize("components", [(), ("shared-weights",)], ids=["alone", "shared-weights"])
def test_every_pod_and_built_in_kind_is_accepted(server, overlay, components):
    manifests = render(overlay, components)
    items = [*(item for item in manifests if item["kind"] not in RAY), *manifests.pods().values()]
    status, output = server.send("apply", items, DRY)
    assert (status, output.count("(server dry run)")) == (0, len(items)), output
    assert len(manifests.pods()) == {"cpu": 8, "gpu": 11}[overlay]


@pytest.mark.real_data
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_jobs_and_the_service_are_accepted(kuberay, overlay):
    status, output = kuberay.send("apply", render(overlay).workloads, DRY)
    assert (status, output.count("(server dry run)")) == (0, 3), output


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda cluster: cluster["workerGroupSpecs"][0].update(maxReplica=1), 'unknown field.*maxReplica"'),
        (lambda cluster: cluster["authOptions"].update(mode="password"), "authOptions.mode: Unsupported"),
        (
            lambda cluster: cluster["headGroupSpec"]["template"]["spec"].update(volume=[]),
            'unknown field.*volume"',
        ),
    ],
)
def test_a_wrong_field_is_rejected(kuberay, spoil, complaint):
    workloads = deepcopy(render().workloads)
    for workload in workloads:
        spoil(cluster_of(workload))
    status, output = kuberay.send("apply", workloads, DRY)
    assert (status, len(re.findall(complaint, output))) == (1, 3), output


def test_a_pod_that_is_not_restricted_is_rejected(server):
    pods = render().pods()
    for pod in pods.values():
        del pod["spec"]["containers"][-1]["securityContext"]["capabilities"]
    status, output = server.send("apply", pods.values(), DRY)
    assert (status, output.count('violates PodSecurity "restricted')) == (1, len(pods)), output


@pytest.mark.real_data
def test_the_manuals_first_deployment(kuberay, tmp_path, monkeypatch):
    """As typed. Every pod then finds its Secrets, and training sees extraction's state and no more."""
    manual = (ROOT / "docs/operations.md").read_text()
    [commands] = [block for block in re.findall(r"(?s)```sh\n(.*?)```", manual) if "create secret" in block]
    commands = commands.replace("kubectl create namespace clipgist\n", "")
    env = kuberay.env | {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
    subprocess.run(["bash", "-ec", commands], cwd=ROOT, env=env, check=True)
    secrets = {
        item["metadata"]["name"]: {
            key: base64.b64decode(value).decode() for key, value in item["data"].items()
        }
        for item in json.loads(kuberay.kubectl("get", "secrets", "--namespace=clipgist", "-ojson")[1])[
            "items"
        ]
    }
    for name, pod in render().pods().items():
        given = render().environment(pod["spec"]["containers"][0], secrets)
        assert len(given["RAY_AUTH_TOKEN"]) == 64
        assert ("AWS_SECRET_ACCESS_KEY" in given) != name.endswith("submitter")
        assert ("CLIPGIST_API_KEY" in given) == (name in ("clipgist-head", "clipgist-cpu"))

    head = render().pods()["clipgist-train-head"]["spec"]
    *_, job = head["initContainers"][-1]["command"]
    token = kuberay.kubectl("create", "token", head["serviceAccountName"], "--namespace=clipgist")[1]
    for name, text in {
        "token": token,
        "namespace": "clipgist",
        "ca.crt": kuberay.certificate.read_text(),
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kuberay.port))
    assert state_of(job, tmp_path) == "New"
    complete = '--patch={"status": {"jobDeploymentStatus": "Complete"}}'
    kuberay.kubectl(
        "patch", "rayjob", job, "--namespace=clipgist", "--subresource=status", "--type=merge", complete
    )
    assert state_of(job, tmp_path) == "Complete"
    assert "forbidden" in state_of("clipgist-train", tmp_path)
    kuberay.kubectl("delete", "rayjob", job, "--namespace=clipgist")
    assert "not found" in state_of(job, tmp_path)
