"""`simtrue serve`: the flow as a Prefect deployment on a schedule."""

from __future__ import annotations

import json
import os
import socket
from dataclasses import asdict
from typing import Any

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from simtrue.errors import InputError
from simtrue.files import file_name
from simtrue.settings import Project
from simtrue.stages.provenance import digest
from simtrue_flows import terminal
from simtrue_flows.orchestration import flow, servers
from simtrue_flows.orchestration.work import Options
from simtrue_flows.outages import brief


def serve_flow(
    project: Project, robots: list[str], cron: str, timezone: str | None, port: int, options: Options
) -> None:
    root, zone = project.root, timezone or get_localzone_name() or "UTC"
    flow.check_project(root, options)
    try:
        CronSchedule(cron=cron, timezone=zone)
    except ValueError:
        raise InputError(
            f"--cron '{cron}' in the time zone '{zone}' is no schedule. "
            'Give five fields, as in --cron "0 3 * * *", and a zone such as Europe/Paris.'
        ) from None
    name = f"{file_name(root.name.lower())}-{digest([socket.gethostname(), str(root)])[:6]}"
    with servers.prefect_api(root, port) as api:
        os.environ[flow.SERVED] = json.dumps({"root": str(root), "options": asdict(options)})
        deployment: Any = flow.pipeline.to_deployment(
            name,
            schedule=Cron(cron, timezone=zone),
            parameters={"robots": robots},
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        terminal.out.print(
            f"Serving simtrue/{name} at '{cron}', {zone} time. Prefect is at {brief(api).removesuffix('/api')}. "
            "Ctrl-C stops it, and pauses the schedule."
        )
        try:
            serve(deployment, print_starting_message=False)
        except RuntimeError as error:
            raise servers.unusable(error) from None
