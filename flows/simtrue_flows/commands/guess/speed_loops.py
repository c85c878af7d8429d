"""The `speed_loops` section: the motors that were sent speeds, as their columns' names or the logs tell."""

from __future__ import annotations

from simtrue.job import load_job
from simtrue.logs import naming
from simtrue.logs.align import align
from simtrue.logs.mistakes import speeds
from simtrue.logs.mistakes.balance import balance_of
from simtrue.logs.mistakes.grid import grid_of
from simtrue.model.channels import actuator_name
from simtrue.model.rig import rigged
from simtrue.settings import Project
from simtrue_flows.commands.guess.log_patterns import covering_elements
from simtrue_flows.commands.guess.text import quoted
from simtrue_flows.commands.guess.trial import on_own_rig


def speed_loops_section(project: Project) -> list[str]:
    """To follow the other guessed settings, through which the logs are read."""
    [name] = project.names
    job = load_job(project, name, with_logs=False)
    _, source = rigged(job.bundle.lean, job.settings.rig)
    motors = [i for i in source.sole_actuators.values() if source.is_motor(i) and i not in source.pd]
    if not motors:
        return []
    aligned = align(*on_own_rig(job))
    followed = speeds.sent_speeds(balance_of(grid_of(source, aligned)))
    names = []
    for motor in motors:
        name = actuator_name(source.model, motor)
        column = aligned.columns.get(f"ctrl.{name}", "")
        if motor in followed or naming.roles(column.replace(name, ""))[:2] == ["target", "qvel"]:
            names.append(name)
    others = {actuator_name(source.model, i) for i in range(source.model.nactuator)} - set(names)
    header = "    speed_loops:  # these motors were sent speeds. Write each loop's real gain, as {kd: 0.5} in N m s/rad"
    return [header, *(f"      {quoted(name)}: {{}}" for name in covering_elements(names, others))] if names else []
