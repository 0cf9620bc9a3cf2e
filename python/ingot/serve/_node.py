"""Starts a node of Ray with only the processes that Serve needs. This is where Ray's internals are relied on."""

import socket
from typing import Any
from unittest import mock

from ray import _raylet
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams

AGENT_FLAG = "--dashboard_agent_command="
IDLE_AGENT = "sh -c cat"  # A node insists on one. This ends when the node closes its input.
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")
start_process: Any = services.start_ray_process


def start_without_agent(command: list[str], *rest: Any, **options: Any) -> Any:
    """The dashboard's agent opens three ports, and on a busy machine starts so slowly that the node gives up."""
    flags = dict(word.split("=", 1) for word in command if "=" in word)
    if any(word.startswith(AGENT_FLAG) for word in command):
        command = [AGENT_FLAG + IDLE_AGENT if word.startswith(AGENT_FLAG) else word for word in command]
        for name in AGENT_PORTS:
            _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
    return start_process(command, *rest, **options)


def reserved_port() -> int:
    """A socket stays bound to it without listening. So a server can ask for it, but the kernel gives it to no other."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port: int = holder.getsockname()[1]
        holder.detach()
    return port


def start_node(**parameters: Any) -> Node:
    """A head, unless `gcs_address` names one. Its processes end with this one. Needs `confine_process`."""
    is_head = not parameters.get("gcs_address")
    settings = RayParams(
        node_ip_address="127.0.0.1",
        resources={"TPU": 0},  # On finding one, Ray would ask the cloud's metadata service about it.
        no_monitor=True,
        dashboard_agent_listen_port=0,
        runtime_env_agent_port=reserved_port(),  # So the node need not wait to be told it.
        _system_config={"enable_metrics_collection": False} if is_head else {},  # The gateway has its own.
        **parameters,
    )
    with (
        # Even with the dashboard and usage reports off, this server asks three clouds' metadata services where it is.
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(services, "start_ray_process", start_without_agent),
    ):
        return Node(settings, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
