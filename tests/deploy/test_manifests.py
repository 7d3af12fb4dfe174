"""What the manifests promise, and that each thing said twice is said alike."""

import re
from importlib.metadata import version
from types import SimpleNamespace

import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.serve.schema import ServeDeploySchema

from clipgist.pipeline.resources import Capacity, plan_replicas, plan_resources
from clipgist.serving.middleware import ServiceMetrics
from clipgist.serving.routes import make_app
from clipgist.settings.serve import ServiceSettings
from tests.deploy.manifests import OVERLAYS, build, cluster_of, containers_of, render
from tests.programs import needs
from tools.processes import ROOT

pytestmark = needs("kubectl")
every_overlay = pytest.mark.parametrize("overlay", OVERLAYS)


def selects(selector, labels):
    return selector["matchLabels"].items() <= labels.items()


def selected(selector, manifests):
    return {name for name, pod in manifests.pods().items() if selects(selector, pod["metadata"]["labels"])}


def node_types(workload):
    """As Ray's own autoscaler reads them."""
    cluster = {"metadata": workload["metadata"], "spec": cluster_of(workload)}
    return _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]


@every_overlay
def test_an_overlay_builds_by_itself(overlay):
    assert build(ROOT / "k8s/overlays" / overlay).pods().keys() == render(overlay).pods().keys()


@every_overlay
def test_editing_the_one_file_leaves_no_placeholder(overlay):
    given = {
        name: f"s3://own/{name.lower()}"
        for name in ("VIDEOS", "STORE", "TRAINED_MODEL", "SERVED_MODEL", "SERVICE_JOBS")
    }
    given |= {"INGRESS_HOST": "scores.test", "INGRESS_CLASS": "own", "namespace": "team"}
    manifests = render(overlay, ("pod-monitor",), newName="own/scorer", newTag="v7", **given)
    assert re.findall(r".*(?:example|s3://bucket).*", yaml.dump(list(manifests))) == []
    assert {item["metadata"].get("namespace", item["metadata"]["name"]) for item in manifests} == {"team"}
    assert {c["image"] for pod in manifests.pods().values() for c in containers_of(pod)} == {"own/scorer:v7"}
    assert manifests.serve_config["applications"][0]["args"]["model"] == ["s3://own/served_model"]
    assert manifests.serve_config["applications"][0]["args"]["jobs"] == "s3://own/service_jobs"
    assert manifests.one("Ingress", "clipgist")["spec"]["ingressClassName"] == "own"
    assert manifests.one("RoleBinding", "clipgist-watch-extract")["subjects"][0]["namespace"] == "team"
    named = re.findall(r"configMapRef:\s+name: (.+)", yaml.dump(manifests.workloads))
    assert set(named) < {item["metadata"]["name"] for item in manifests.of_kind("ConfigMap")}


def test_a_new_model_gets_a_new_cluster_and_a_new_job_does_not():
    """KubeRay would put a changed Serve config alone into the running cluster, a deployment at a time."""
    before = render().one("RayService", "clipgist")
    assert cluster_of(render(SERVED_MODEL="s3://b/2").one("RayService", "clipgist")) != cluster_of(before)
    assert render(TRAINED_MODEL="s3://b/2", VIDEOS="s3://b/v").one("RayService", "clipgist") == before
    arguments = render().serve_config["applications"][0]["args"]
    assert before["spec"]["rayClusterDeletionDelaySeconds"] > arguments["timeout_seconds"]


def test_jobs_can_be_left_out():
    for component, names in {
        "no-training": ["clipgist-extract", "clipgist"],
        "no-jobs": ["clipgist"],
    }.items():
        assert [item["metadata"]["name"] for item in render("cpu", (component,)).workloads] == names


def test_the_serve_config_is_that_of_services():
    config, plain = render().serve_config, yaml.safe_load((ROOT / "services/serve.yaml").read_text())
    [application] = config["applications"]
    assert len(ServeDeploySchema.model_validate(config).applications[0].deployments) == 3
    ServiceSettings.load(**application["args"])
    del application["deployments"]
    application["args"], config["http_options"]["host"] = plain["applications"][0]["args"], "127.0.0.1"
    assert config == plain


@every_overlay
def test_the_ray_version_is_that_of_the_images(overlay):
    pins = [ROOT / "constraints.txt", *(ROOT / "deploy/pins").iterdir()]
    [pinned] = [found for file in pins for found in re.findall(r"(?m)^ray==(.+)", file.read_text())]
    assert (
        {cluster_of(item)["rayVersion"] for item in render(overlay).workloads}
        == {pinned, version("ray")}
        == {pinned}
    )


@every_overlay
def test_no_secret_has_a_value(overlay):
    manifests = render(overlay)
    assert manifests.of_kind("Secret") == []
    names = [name for item in manifests.of_kind("ConfigMap") for name in item["data"]]
    for container in (c for pod in manifests.pods().values() for c in containers_of(pod)):
        names += [variable["name"] for variable in container.get("env", ()) if "value" in variable]
    assert [name for name in names if re.search("KEY|TOKEN|SECRET|PASSWORD", name)] == []
    assert "optional" not in yaml.dump(manifests.workloads)
    assert {cluster_of(item)["authOptions"]["mode"] for item in manifests.workloads} == {"token"}


@every_overlay
def test_every_container_is_bounded_and_read_only(overlay):
    for name, pod in render(overlay).pods().items():
        for container in containers_of(pod):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert all(
                {"cpu", "memory"} <= set(container["resources"][kind]) for kind in ("requests", "limits")
            )
        assert pod["spec"]["automountServiceAccountToken"] == name.endswith("head")
        if not name.endswith("submitter"):
            mounts = {
                mount["mountPath"]: mount["name"] for mount in pod["spec"]["containers"][0]["volumeMounts"]
            }
            [memory] = [volume for volume in pod["spec"]["volumes"] if volume["name"] == mounts["/dev/shm"]]
            assert memory["emptyDir"]["medium"] == "Memory"


@every_overlay
def test_workers_scale_from_zero_and_only_those_of_jobs_take_spot_nodes(overlay):
    manifests = render(overlay)
    for workload in manifests.workloads:
        types = node_types(workload)
        assert types.pop("headgroup")["resources"]["CPU"] == 0
        gpus = {name: kind["resources"].get("GPU", 0) for name, kind in types.items()}
        assert gpus == {"cpu": {"cpu": 0}, "gpu": {"cpu": 0, "gpu": 1}}[overlay]
        assert all(kind["min_workers"] == 0 < kind["max_workers"] for kind in types.values())
        assert cluster_of(workload)["autoscalerOptions"]["version"] == "v2"
    assert all(job["spec"]["backoffLimit"] > 0 for job in manifests.of_kind("RayJob"))
    for name, pod in manifests.pods().items():
        tolerated = {toleration["key"] for toleration in pod["spec"].get("tolerations", ())}
        assert ("spot" in tolerated) == bool(re.fullmatch(r"clipgist-\w+-[cg]pu", name))
        assert ("nvidia.com/gpu" in tolerated) == name.endswith("gpu")


@every_overlay
def test_the_services_replicas_fit_its_pods(overlay):
    types = node_types(render(overlay).one("RayService", "clipgist"))
    cpus, encoding = types["cpu"]["resources"]["CPU"], types[overlay]["resources"]
    cluster = Capacity(cpus, encoding.get("GPU", 0), cpus, elastic=True)
    decoder, encoder = plan_replicas(cluster), plan_resources(cluster)
    api, *_ = deployments = render(overlay).serve_config["applications"][0]["deployments"]
    assert api["ray_actor_options"]["num_cpus"] + decoder.decoder_cpus + encoder.encoder_cpus <= cpus
    # Two decoders cannot share a pod, so losing a pod leaves one of each deployment.
    assert 2 * decoder.decoder_cpus > cpus
    assert encoder.encoder_cpus <= encoding["CPU"]
    assert all(deployment["autoscaling_config"]["min_replicas"] >= 2 for deployment in deployments)


@every_overlay
def test_who_can_reach_which_port(overlay):
    manifests = render(
        overlay, KUBERAY_NAMESPACE="ray", INGRESS_NAMESPACE="edge", PROMETHEUS_NAMESPACE="watch"
    )
    pods, every_port = manifests.pods(), {6379, 8000, 8080, 8265, 10001, 52365}

    def admits(peer, namespace, labels):
        space = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": "clipgist"}})
        pod_selector = peer.get("podSelector", {"matchLabels": {}})
        return selects(space, {"kubernetes.io/metadata.name": namespace}) and selects(pod_selector, labels)

    def reach(namespace, labels):
        open_ports = {name: set() for name in pods}
        for policy in (item["spec"] for item in manifests.of_kind("NetworkPolicy")):
            for rule in policy["ingress"]:
                if any(admits(peer, namespace, labels) for peer in rule["from"]):
                    for name in selected(policy["podSelector"], manifests):
                        open_ports[name] |= {port["port"] for port in rule.get("ports", ())} or every_port
        return {name: ports for name, ports in open_ports.items() if ports}

    # A pod that no policy selected would be open to all.
    for pod in pods.values():
        assert reach("clipgist", pod["metadata"]["labels"]) == dict.fromkeys(pods, every_port)
    operator = {"app.kubernetes.io/component": "kuberay-operator"}
    assert reach("ray", operator) == {name: {8000, 8265} for name in pods if name.endswith("head")}
    assert reach("edge", {}) == {name: {8000} for name in pods if name.count("-") == 1}
    assert reach("watch", {}) == {name: {8080} for name in pods}
    for stranger in [("clipgist", {}), ("ray", {}), ("other", operator | pod["metadata"]["labels"])]:
        assert reach(*stranger) == {}


@every_overlay
def test_each_group_of_the_service_has_a_budget_and_every_ray_pod_is_scraped(overlay):
    manifests = render(overlay, ("pod-monitor",))
    budgets = [
        selected(item["spec"]["selector"], manifests) for item in manifests.of_kind("PodDisruptionBudget")
    ]
    assert sorted(map(list, budgets)) == sorted([name] for name in manifests.pods() if name.count("-") == 1)
    ray = {name: pod for name, pod in manifests.pods().items() if not name.endswith("submitter")}
    assert selected(manifests.one("PodMonitor", "clipgist")["spec"]["selector"], manifests) == set(ray)
    assert {pod["metadata"]["annotations"]["prometheus.io/port"] for pod in ray.values()} == {"8080"}


def test_the_ingress_passes_every_public_route_and_stops_a_body_just_over_the_limit():
    ingress, settings = render().one("Ingress", "clipgist"), render().serve_config["applications"][0]["args"]
    rules = ingress["spec"]["rules"][0]["http"]["paths"]
    service = SimpleNamespace(metrics=ServiceMetrics(), settings=ServiceSettings())
    app = make_app(service, SimpleNamespace(store=None), None)
    routes = {*app.openapi()["paths"], *(route.path for route in app.routes if hasattr(route, "path"))}
    public = {re.sub(r"^/v1/.*", "/v1", path) for path in routes - {"/metrics"}}
    assert {rule["path"] for rule in rules} == public
    assert [rule["path"] for rule in rules if rule["pathType"] != "Exact"] == ["/v1"]
    notes = ingress["metadata"]["annotations"]
    [size] = {
        int(value.removesuffix("m")) << 20 for name, value in notes.items() if name.endswith("body-size")
    }
    [wait] = {int(value.removesuffix("s")) for name, value in notes.items() if name.endswith("read-timeout")}
    assert 1.001 < size / (settings["max_upload_mb"] * 1e6) < 1.05
    assert wait > settings["timeout_seconds"]
