"""Ports on loopback, for the servers that simtrue starts."""

from __future__ import annotations

import socket

from simtrue.errors import InputError


def check_port_is_free(port: int) -> None:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")
