import pytest
import ray
from ray.serve._private import replica

from clipgist.serving.loopback import stay_on_loopback
from tools.processes import ROOT


class Server:
    def add_insecure_port(self, address):
        return address


@pytest.mark.parametrize(("node", "bound"), [("127.0.0.1", "127.0.0.1:0"), ("192.0.2.7", "[::]:0")])
def test_a_replica_is_held_to_loopback_only_if_its_node_is(monkeypatch, node, bound):
    monkeypatch.setattr(replica, "add_port_to_grpc_server", replica.add_port_to_grpc_server)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: node)
    stay_on_loopback()
    assert replica.add_port_to_grpc_server(Server(), "[::]:0") == bound


def test_no_pod_is_held_to_loopback():
    for file in [*(ROOT / "k8s").rglob("*.yaml"), ROOT / "deploy/Dockerfile"]:
        assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in file.read_text()
        assert "127.0.0.1" not in file.read_text()
