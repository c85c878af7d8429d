"""The flow as a Prefect deployment on a schedule."""

from __future__ import annotations

import socket
from pathlib import Path
from typing import Any

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from simtrue.errors import InputError
from simtrue.files import digest, file_name
from simtrue_flows import terminal
from simtrue_flows.addresses import public
from simtrue_flows.orchestration import flow, servers
from simtrue_flows.orchestration.work import Options

_NO_OVERLAP = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
_NO_GIT_DETAILS: Any = "prefect:simple"
"""By default, Prefect stores the address of git's remote with a deployment, password and all."""


def serve_flow(root: Path, robots: list[str], cron: str, timezone: str | None, port: int, options: Options) -> None:
    """Until the process is stopped."""
    zone = timezone or get_localzone_name() or "UTC"
    flow.check_project(root, options)
    _check_schedule(cron, zone)
    name = _deployment_name(root)
    with servers.prefect_api(root, port) as api:
        flow.pass_to_scheduled_runs(root, options)
        deployment: Any = flow.pipeline.to_deployment(
            name,
            schedule=Cron(cron, timezone=zone),
            parameters={"robots": robots},
            concurrency_limit=_NO_OVERLAP,
            entrypoint_type=EntrypointType.MODULE_PATH,
            version_type=_NO_GIT_DETAILS,
        )
        terminal.out.print(
            f"Serving simtrue/{name} at '{cron}', {zone} time. Prefect is at {public(api).removesuffix('/api')}. "
            "Ctrl-C stops it, and pauses the schedule."
        )
        try:
            serve(deployment, print_starting_message=False)
        except RuntimeError as error:
            raise servers.unusable(error) from None


def _check_schedule(cron: str, zone: str) -> None:
    try:
        CronSchedule(cron=cron, timezone=zone)
    except ValueError:
        raise InputError(
            f"--cron '{cron}' in the time zone '{zone}' is no schedule. "
            'Give five fields, as in --cron "0 3 * * *", and a zone such as Europe/Paris.'
        ) from None


def _deployment_name(root: Path) -> str:
    """One of its own for each clone, since several may share a Prefect server."""
    short_hash = digest([socket.gethostname(), str(root)])[:6]
    return f"{file_name(root.name.lower())}-{short_hash}"
