"""Keeps Ray from listening on, or calling, anything outside this machine."""

import ipaddress
import os
import secrets
from typing import Any
from unittest import mock

TOKEN_VARIABLES = {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
# Ray reads these when it is imported.
ENVIRONMENT = {
    # Despite its name, this holds on Linux too. Ray takes 127.0.0.1 for its address and binds its ports there.
    # Otherwise it would learn its address by pointing a socket at a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # These two would open further ports on all interfaces.
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def confine_process() -> None:
    """Call before importing Ray. The processes that it starts inherit this."""
    os.environ.update(ENVIRONMENT)


def prepare_local_ray() -> None:
    """Also keeps other users of this machine from running code through Ray's ports. The user's own values win."""
    confine_process()
    if not TOKEN_VARIABLES & os.environ.keys():
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))


def confine_replica() -> None:
    """Once its constructor returns, a replica opens a port on all interfaces, whatever its node's address."""
    import ray
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server

    host = ray.util.get_node_ip_address()

    def add_port(server: Any, _: str) -> Any:
        return add_port_to_grpc_server(server, build_address(host, 0))

    if is_loopback(host):
        mock.patch("ray.serve._private.replica.add_port_to_grpc_server", add_port).start()
