"""The `simtrue` command: each subcommand's options and help.

What a subcommand does is in `commands/`, which is imported only once it is called, so that `--help` is instant.
"""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from simtrue_flows import environment

app = typer.Typer(
    help="Identify a MuJoCo model from robot logs, and say which ranges to train a policy over.",
    epilog="Exit status: 0 accepted, 2 bad input, 3 rejected, 130 interrupted, 1 anything else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Robots = Annotated[list[str] | None, typer.Argument(metavar="[ROBOT]...", help="By default all in params.yaml.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to simulate on; by default every usable CPU.")]
Details = Annotated[bool, typer.Option("--details", help="Also print every finding, and the table of values.")]
Commit = Annotated[bool, typer.Option("--commit", help="Commit dvc.lock and the metrics, and push that commit.")]
Stale = Annotated[
    bool, typer.Option("--stale", help="Use results that are older than the settings, model, plug-ins or logs.")
]
Dask = Annotated[
    str | None, typer.Option(envvar="SIMTRUE_DASK", help="A Dask scheduler's address, to fit on its workers.")
]


@app.command()
def fit(robots: Robots = None, threads: Threads = None, details: Details = False) -> None:
    """Run every stage but publish, in one process."""
    environment.use_threads(threads)
    with environment.importing():
        from simtrue_flows.commands.fit import fit

    raise typer.Exit(fit(robots or [], details))


@app.command()
def run(
    robots: Robots = None,
    threads: Threads = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also pull from git first, and push the results to DVC.")
    ] = False,
    commit: Commit = False,
    dask: Dask = None,
    details: Details = False,
) -> None:
    """Pull the logs, run the stale stages as a Prefect flow, and publish to MLflow."""
    from simtrue_flows.commands.run import run

    environment.use_threads(threads)
    raise typer.Exit(run(robots or [], sync=sync, commit=commit, dask=dask, details=details))


@app.command()
def serve(
    cron: Annotated[str, typer.Option(help='When to run, as in "0 3 * * *" for 03:00 each night.')],
    robots: Robots = None,
    timezone: Annotated[str | None, typer.Option(help="By default this machine's.")] = None,
    retries: Annotated[int, typer.Option(min=0, max=50, help="For a service that is down.")] = 3,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="For a Prefect server, if none is configured.")
    ] = environment.PREFECT_PORT,
    threads: Threads = None,
    commit: Commit = False,
    dask: Dask = None,
) -> None:
    """Do `simtrue run --sync` on a schedule, until stopped."""
    from simtrue_flows.commands.serve import serve

    environment.use_threads(threads)
    serve(robots or [], cron, timezone, port, commit=commit, dask=dask, retries=retries)


@app.command()
def compare(
    names: Annotated[list[str] | None, typer.Argument(metavar="[ROBOT|RUN]...", help="By default all robots.")] = None,
    last: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each robot to look back over.")] = 20,
    parameter: Annotated[str, typer.Option(help="A pattern for the parameters to show.")] = "*",
    to: Annotated[Path, typer.Option(help="The page with the plots. It replaces only an earlier comparison.")] = Path(
        "compare.html"
    ),
) -> None:
    """Show robots, a fleet's units, or runs side by side."""
    from simtrue_flows.commands.compare import compare

    compare(names or [], last, parameter, to)


@app.command()
def restore(
    run: Annotated[str, typer.Argument(help="An MLflow run's name or id.")],
    to: Annotated[Path, typer.Option(help="A new folder.")],
) -> None:
    """Bring back the logs, model and settings that made a run, as a project."""
    from simtrue_flows.commands.restore import restore

    restore(run, to)


@app.command()
def stage(
    name: Annotated[str, typer.Argument(help="inputs, align, identify, intervals, ranges, manifest or publish.")],
    robot: str,
) -> None:
    """Run one stage through its files, as dvc.yaml does."""
    with environment.importing():
        from simtrue_flows.commands.stage import stage

    raise typer.Exit(stage(name, robot))


@app.command()
def init(
    model: Annotated[Path | None, typer.Option(help="An MJCF or URDF file; by default the only one here.")] = None,
    logs: Annotated[Path | None, typer.Option(help="A Parquet file or a folder of them.")] = None,
    calibration: Annotated[Path | None, typer.Option(help="A LeRobot follower's calibration file.")] = None,
) -> None:
    """Make this folder a project: params.yaml, dvc.yaml, and the logs tracked by DVC."""
    from simtrue_flows.commands.init import init

    init(model, logs, calibration)


@app.command()
def check(
    robots: Robots = None,
    details: Annotated[bool, typer.Option("--details", help="Give each channel and each parameter a row.")] = False,
) -> None:
    """Validate settings, model and logs, and print what would be fitted from what."""
    from simtrue_flows.commands.check import check

    raise typer.Exit(check(robots or [], details))


@app.command("set")
def set_(
    robot: str, change: Annotated[str, typer.Argument(help="YAML, as in '{auto: true}'. A null removes its key.")]
) -> None:
    """Merge a change into a robot's settings in params.yaml, and keep the comments."""
    from simtrue_flows.commands.set_ import set_

    set_(robot, change)


@app.command("import")
def import_(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="Files, bags, data sets, or folders of them.")
    ],
    to: Annotated[Path, typer.Option(help="The folder for the Parquet logs.")],
    rate: Annotated[float | None, typer.Option(min=1e-3, max=1e7, help="Hz, for sources without a true clock.")] = None,
    time: Annotated[str | None, typer.Option(help="The time column, if it is not recognised.")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if it is unclear.")] = None,
    separate: Annotated[bool, typer.Option("--separate", help="Keep files without a clock apart.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace logs of the same name.")] = False,
    messages: Annotated[
        Path | None, typer.Option(help="A folder of .msg files, for a bag without definitions.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help="A pattern of topics, arrays or columns to keep.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="A pattern of those to leave out.")] = None,
) -> None:
    """Convert CSV, ROS bags, PX4 ULog, LeRobot, JSON, MATLAB or NumPy recordings to Parquet logs."""
    from simtrue.logs.importing import Options
    from simtrue_flows.commands.import_ import import_

    import_(sources, to, Options(rate, time, decimal, separate, force, messages, tuple(only or ()), tuple(skip or ())))


@app.command()
def excite(
    robot: str,
    signal: Annotated[str, typer.Option(help="multisine, chirp, prbs, sweep or drives.")] = "multisine",
    seconds: float = 20.0,
    rate: Annotated[float, typer.Option(help="Commands per second.")] = 200.0,
    amplitude: Annotated[float | None, typer.Option(help="By default as large as the limits allow.")] = None,
    playback: Annotated[Path | None, typer.Option(help="Check and play a file of your own commands.")] = None,
    optimize: Annotated[bool, typer.Option("--optimize", help="Design the multisine for the parameters.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    to: Annotated[Path | None, typer.Option(help="A .parquet or .csv file; by default under excite/.")] = None,
) -> None:
    """Write commands to play on the robot, checked on the model, with a plot."""
    from simtrue.excite.design import Request
    from simtrue_flows.commands.excite import excite

    request = Request(signal, seconds, rate, amplitude, playback, optimize, seed)
    raise typer.Exit(excite(robot, request, to))


@app.command()
def export(
    robot: str,
    target: Annotated[str, typer.Option("--for", help="standalone, playground, mjlab or isaaclab.")],
    to: Annotated[Path, typer.Option(help="The folder for the model and the module.")],
    stale: Stale = False,
) -> None:
    """Write the model and its ranges for a trainer, as a module that does not need simtrue."""
    from simtrue_flows.commands.export import export

    raise typer.Exit(export(robot, target, to, stale))


@app.command()
def evaluate(
    context: typer.Context,
    robot: str,
    policy: Annotated[str, typer.Option(help="An ONNX file or its YAML; or module:function, from states to actions.")],
    reward: Annotated[str | None, typer.Option(help="module:function; by default `reward` beside the policy.")] = None,
    episodes: Annotated[int, typer.Option(help="For each kind of dynamics.")] = 256,
    seconds: float = 5.0,
    rate: Annotated[float, typer.Option(help="Actions per second. A policy's YAML replaces the default.")] = 50.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    on_rig: Annotated[bool, typer.Option("--on-rig", help="Keep the bodies of rig.fix held still.")] = False,
    min_return: Annotated[float | None, typer.Option(help="Exit 3 if the mean return may be lower.")] = None,
    min_worst_return: Annotated[float | None, typer.Option(help="Likewise, for the worst 10%.")] = None,
    max_failure_rate: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Exit 3 if the share that fails may be higher. It replaces the 5%."),
    ] = None,
    stale: Stale = False,
    threads: Threads = None,
) -> None:
    """Run a policy inside, on the edge of and beyond the ranges, and say where it fails.

    Exit 3 if clearly more than 5% of the episodes inside the ranges fail, or if a limit is missed.
    """
    from simtrue.trainers.evaluate.deployed.task import is_deployed, stated_rate
    from simtrue.trainers.evaluate.plan import Plan
    from simtrue_flows.commands.evaluate import evaluate

    environment.use_threads(threads)
    origin = context.get_parameter_source("rate")
    if is_deployed(policy) and origin and origin.name == "DEFAULT":
        rate = stated_rate(policy) or rate
    plan = Plan(episodes, seconds, rate, seed, on_rig, min_return, min_worst_return, max_failure_rate)
    raise typer.Exit(evaluate(robot, policy, reward, plan, stale))


@app.command()
def validate(
    robot: str,
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Parquet logs, or folders of them.")],
    unit: Annotated[str | None, typer.Option(help="The fleet's unit to hold them against.")] = None,
    firmware: Annotated[str | None, typer.Option(help="For the record; by default that under metadata.")] = None,
    threads: Threads = None,
) -> None:
    """Replay other logs through the current fit, with no refit.

    Exit 3 if the robot has changed. Exit 2 if a log cannot tell: nothing moves in it, or its conditions are unknown.
    """
    environment.use_threads(threads)
    with environment.importing():
        from simtrue_flows.commands.validate import validate

    raise typer.Exit(validate(robot, logs, unit, firmware))


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = environment.UI_PORT) -> None:
    """Serve the MLflow UI on this project's runs, on loopback."""
    from simtrue_flows.commands.ui import ui

    ui(port)


def main() -> None:
    environment.quiet()
    environment.hide_numerical_warnings()
    environment.keep_interrupts()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows, for one, has no arrows
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        from simtrue_flows import terminal

        sys.exit(terminal.report_failure(error))
