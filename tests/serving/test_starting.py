import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clipgist import UsageError, load_model
from clipgist.pipeline.resources import Capacity, plan_replicas, plan_resources
from clipgist.serving import proxy
from clipgist.serving.access import Access
from tests import media
from tests.browser import open_page
from tests.serving.page_key import use_the_page_with_a_key
from tools.processes import ROOT, Cluster, alive, family, free_port, invoke, listening_addresses, wait_for
from tools.service import launch, serve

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


def test_a_key_the_time_limit_and_a_clean_stop(tmp_path, walk, model):
    key, long = {"Authorization": "Bearer s3cret"}, tmp_path / "long.mp4"
    media.write(long, media.street(3, size=(64, 48)) * 90, rate="1/5")
    with serve("--model", model, "--timeout-seconds", 6, env={"CLIPGIST_API_KEY": "s3cret"}) as service:
        for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": b"Basic \xe9"}):
            assert service.post(walk, headers=headers).status_code == 401
            assert service.client.get("/v1/models", headers=headers).headers["www-authenticate"] == "Bearer"
        late = service.post(long, headers=key)
        assert (late.status_code, late.json()["error"]) == (504, "timeout")
        wait_for(lambda: not service.held_uploads(), 10)
        with open_page() as page:
            use_the_page_with_a_key(page, service, walk, "s3cret")
        started = family(service.process)
        assert listening_addresses(started) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        with ThreadPoolExecutor(1) as pool:
            in_flight = pool.submit(service.post, walk, headers=key)
            wait_for(lambda: service.held_uploads() or in_flight.done(), every=0.01)
            service.process.send_signal(signal.SIGTERM)
        assert (in_flight.result().status_code, service.process.wait(60)) == (200, 0)
        wait_for(lambda: not alive(started), 10)
        assert "s3cret" not in service.log.read_text()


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
