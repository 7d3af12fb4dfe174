"""The contract with Ray's private names. A test that fails after an upgrade names what changed.

None of these starts Ray. They import clipgist's module only in a child, since that import may be what fails.
"""

import ast
import inspect
import pkgutil
import re
import subprocess
import sys

import pytest

from tools.processes import ROOT

SOURCE = ROOT / "src/clipgist"
COMPAT = SOURCE / "pipeline/ray_compat.py"

# The parameters of each function that is called or replaced, or None for a value.
NAMES = {
    "ray._common.tls_utils:add_port_to_grpc_server": "server, address",
    "ray._private.accelerators:NvidiaGPUAcceleratorManager.get_current_node_num_accelerators": "",
    "ray._private.node:Node.get_logs_dir_path": "self",
    "ray._private.node:Node.kill_all_processes": "self, check_alive, allow_graceful, wait",
    "ray._private.node:Node.start_api_server": "self, include_dashboard, raise_on_failure, gcs_is_passive",
    "ray._private.node:Node.start_log_monitor": "self",
    "ray._private.node:Node.start_monitor": "self",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER": None,
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV": None,
    "ray._private.ray_logging:stderr_deduplicator.allow_re": None,
    "ray._private.worker:global_worker.node": None,
    "ray._raylet:AuthenticationTokenLoader.instance": "",
    "ray._raylet:AuthenticationTokenLoader.reset_cache": "self",
    "ray._raylet:InnerGcsClient.get_cluster_status": "self, timeout_s",
    "ray.core.generated.autoscaler_pb2:GetClusterStatusReply": None,
    "ray.data:Dataset.iter_internal_ref_bundles": "self",
    "ray.data._internal.execution.interfaces:RefBundle.block_refs": None,
    "ray.serve._private.client:ServeControllerClient.http_config": None,
    "ray.serve._private.replica:add_port_to_grpc_server": "server, address",
    "ray.serve.context:_get_global_client": "raise_if_no_controller_running",
}

# Replacing a name does nothing unless Ray still uses it, and some names exist only in a running Ray.
USES = [
    ("ray._private.node:Node.start_head_processes", "self.start_api_server("),
    ("ray._private.node:Node.start_head_processes", "self.start_monitor("),
    ("ray._private.node:Node.start_ray_processes", "self.start_log_monitor("),
    ("ray._private.node:Node.start_api_server", "services.start_api_server("),
    ("ray._private.node:Node.__init__", 'f"session_{date_str}_'),
    ("ray._private.ray_logging:LogDeduplicator.deduplicate", "self.allow_re.search("),
    ("ray._private.runtime_env.working_dir", '"working_dir_files"'),
    ("ray._private.services:get_node_ip_address", "if not ray_constants.ENABLE_RAY_CLUSTER:"),
    ("ray._private.services:start_monitor", '"monitor.py"'),
    ("ray._private.services:start_monitor", "--gcs-address="),
    ("ray._private.services:start_monitor", "--autoscaling-config="),
    ("ray._private.worker", "if ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV:"),
    ("ray._private.worker:connect", "worker.gcs_client = "),
    ("ray._private.worker:connect", "worker.node = "),
    ("ray._private.worker:init", 'kwargs.pop("_temp_dir"'),
    ("ray._private.worker:shutdown", ".kill_all_processes("),
    ("ray.serve._private.http_util", "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"),
    ("ray.serve._private.constants", '"RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"'),
    ("ray.serve._private.replica", 'add_port_to_grpc_server(self._server, "[::]:0")'),
]

CONSTANTS = {
    "ray._common.constants:HEAD_NODE_RESOURCE_NAME": "node:__internal_head__",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTERS_ENV_VAR": "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER",
    "ray.serve._private.replica:SERVE_BUILD_ASGI_APP_METHOD": "__serve_build_asgi_app__",
    # This and "working_dir_files" are in inputs.identity.JOB_FOLDER, whose layer may not import Ray.
    "ray._private.ray_constants:DEFAULT_RUNTIME_ENV_DIR_NAME": "runtime_resources",
}

STATUS_FIELDS = [
    "autoscaling_state.infeasible_resource_requests.resources_bundle",
    "autoscaling_state.last_seen_cluster_resource_state_version",
    "cluster_resource_state.cluster_resource_state_version",
    "cluster_resource_state.node_states.instance_id",
    "cluster_resource_state.pending_resource_requests.request.resources_bundle",
]


@pytest.mark.parametrize("name", NAMES)
def test_ray_has_the_name_with_the_same_parameters(name):
    value = pkgutil.resolve_name(name)
    if NAMES[name] is not None:
        assert ", ".join(inspect.signature(value).parameters) == NAMES[name]


@pytest.mark.parametrize(("name", "code"), USES)
def test_ray_still_uses_the_name(name, code):
    is_used = code in inspect.getsource(pkgutil.resolve_name(name))
    assert is_used, f"{name} no longer has `{code}`"


@pytest.mark.parametrize("name", CONSTANTS)
def test_rays_constant_has_the_value_that_we_spell_out(name):
    assert pkgutil.resolve_name(name) == CONSTANTS[name]


@pytest.mark.parametrize("path", STATUS_FIELDS)
def test_the_autoscalers_status_has_the_field(path):
    message = pkgutil.resolve_name("ray.core.generated.autoscaler_pb2:GetClusterStatusReply").DESCRIPTOR
    for field in path.split("."):
        assert field in message.fields_by_name
        message = message.fields_by_name[field].message_type


def dotted_names(code):
    """Yield each name that some code imports, and each attribute that it takes of one, in full."""
    nodes = list(ast.walk(ast.parse(code)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                package = alias.name.partition(".")[0]
                imported[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield f"{node.module}.{alias.name}"
                imported[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported:
                yield f"{imported[first]}.{rest}"


def private_names(code):
    """Return the private names of Ray's, and the names of unittest.mock, that some code uses."""
    pattern = r"ray\b.*\._(?!_)|ray\.core\b|unittest\.mock\b|mock\b"
    names = {name for name in dotted_names(code) if re.match(pattern, name)}
    return names | set(re.findall(r"\b(?:iter_internal_ref_bundles|_temp_dir|__internal_head__)\b", code))


@pytest.mark.parametrize(
    "code",
    [
        "import ray._private.worker",
        "import ray as r\nr._raylet.GcsClient",
        "from ray import _private",
        "from ray import serve\nserve.context._get_global_client()",
        "from ray.core.generated import autoscaler_pb2",
        "def late():\n    from ray.data._internal import plan",
        "dataset.iter_internal_ref_bundles()",
        "from unittest import mock",
        "from unittest.mock import patch",
    ],
)
def test_a_private_name_is_recognised(code):
    assert private_names(code)


def test_no_other_module_uses_a_private_name_of_rays_and_none_uses_mock():
    used = {path: private_names(path.read_text()) for path in SOURCE.rglob("*.py")}
    assert all("mock" not in name for name in used.pop(COMPAT))
    assert {str(path.relative_to(SOURCE)): names for path, names in used.items() if names} == {}


def test_the_contract_has_every_private_name_that_is_used():
    covered = set(re.findall(r"\w+", repr([NAMES, USES, CONSTANTS])))
    used = set(re.findall(r"\w+", " ".join(private_names(COMPAT.read_text()))))
    assert used - covered == set()


def test_extract_does_not_import_ray_serve():
    script = """
import sys
from clipgist.pipeline import capacity, cluster, dataset, extraction, ray_compat
assert "ray.serve" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
