"""The ports that the gateway listens on."""

import socket

from ._settings import ServeError, Settings


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ServeError(f"cannot listen on {address_of(host, port)}: {error.strerror}") from None


def check_ports(settings: Settings) -> None:
    """Fails early, before the build and the start of Ray."""
    for port in settings.ports:
        listen(settings.host, port).close()
