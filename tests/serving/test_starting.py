import os
import shutil
import socket
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clipgist import UsageError, load_model
from clipgist.pipeline.resources import Capacity, plan_replicas, plan_resources
from clipgist.serving import proxy
from clipgist.serving.access import Access
from tools.processes import ROOT, Cluster, free_port, invoke
from tools.service import launch

CONFIG = yaml.safe_load((ROOT / "services/serve.yaml").read_text())


def test_what_is_wrong_is_said_before_ray_starts(tmp_path, model, monkeypatch):
    monkeypatch.setenv("CLIPGIST_API_KEY", " ")
    twin = shutil.copytree(model, tmp_path / model.name)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["--model", "builtin:replay"], "the built-in ones are"),
            (["--model", model, tmp_path], "is not a model"),
            (["--model", model, "--model", twin], "two models are called 'replay'"),
            (["--model", model, "--port", taken.getsockname()[1]], "cannot listen on 127.0.0.1"),
            (["--model", tmp_path, "--host", "0.0.0.0"], "Set CLIPGIST_API_KEY"),
        ]:
            result = invoke("serve", *arguments)
            assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "127.0.0.1.example.test", ""])
def test_another_address_needs_a_key_or_an_opt_out(host, monkeypatch):
    with pytest.raises(UsageError, match="allow-anonymous"):
        Access(host, allow_anonymous=False)
    Access(host, allow_anonymous=True).check({})
    monkeypatch.setenv("CLIPGIST_API_KEY", "k")
    Access(host, allow_anonymous=False).check({"authorization": "bearer k"})


@given(st.integers(1, 96), st.integers(1, 9))
def test_every_replica_fits_the_machine(cores, nodes):
    cluster = Capacity(cores * nodes, 0, cores)
    replicas, encoder = plan_replicas(cluster), plan_resources(cluster).encoder_cpus
    assert replicas.decoder_cpus + encoder <= cores
    assert replicas.max_decoders * replicas.decoder_cpus + replicas.max_encoders * encoder <= cluster.cpus


@pytest.mark.long
def test_the_config_serves_from_a_cluster_whose_decoder_is_on_another_node(tmp_path, walk, model):
    assert CONFIG["controller_options"]["runtime_env"]["env_vars"] == proxy.ENVIRONMENT
    assert CONFIG["http_options"]["host"] == "127.0.0.1"
    shutil.copytree(model, tmp_path / "demo/model")
    # Two nodes on one machine cannot both have the port. The API stays by the proxy, on a head without CPUs.
    config = CONFIG | {
        "proxy_location": "HeadOnly",
        "http_options": {"host": "127.0.0.1", "port": (port := free_port())},
    }
    on_the_head = {"name": "Api", "ray_actor_options": {"num_cpus": 0, "resources": {"head": 1}}}
    config["applications"] = [config["applications"][0] | {"deployments": [on_the_head]}]
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    with Cluster("--num-cpus=0", '--resources={"head": 1}', cwd=tmp_path) as cluster:
        cluster.add_node()
        with launch(
            ["serve", "run", "serve.yaml", "--address", cluster.address], port, env=cluster.env, cwd=tmp_path
        ) as service:
            answer = service.post(walk).json()
            decoder, api = (
                cluster.processes(f"ServeReplica:clipgist:{name}")[0] for name in ("Decoder", "Api")
            )
            assert decoder.ppid() != api.ppid()
    assert (answer["model"], answer["score"]) == (
        "model",
        pytest.approx(load_model(model).score(walk).score, abs=1e-4),
    )


def test_make_serve_trains_the_demo_model_only_if_need_be(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)

    def plan(*more):
        return subprocess.check_output(["make", "--dry-run", "serve", *more], cwd=tmp_path, text=True)

    assert plan().index("clipgist demo") < plan().index("clipgist serve --model demo/model")
    assert "clipgist demo" not in plan("MODEL=mine")
    os.makedirs(tmp_path / "demo/model")
    (tmp_path / "demo/model/model.json").touch()
    assert "clipgist demo" not in plan()
