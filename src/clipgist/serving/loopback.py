"""Each Serve replica opens a gRPC port on every interface, even in a Ray that is otherwise on loopback."""

import ray
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica

from clipgist.serving.access import is_loopback


def stay_on_loopback() -> None:
    """Call this from a deployment's constructor, which runs before the port is opened. Ray has no switch."""
    if is_loopback(ray.util.get_node_ip_address()):
        replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, "127.0.0.1:0")
