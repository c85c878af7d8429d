"""The functions, arguments and flags that users type, as one flat JSON mapping. Any version can run it.

    python tests/support/released_surface.py FOLDER

FOLDER is a project with the robot `rig` and its results. Its settings are overwritten.
What is added to simtrue adds keys here, and changes no value, unless it breaks a call that worked.
"""

import contextlib
import importlib
import inspect
import json
import sys
from importlib import metadata
from pathlib import Path

import typer
from typer.testing import CliRunner

MODULES = ("simtrue", "simtrue.manifest", "simtrue.excite", "simtrue.trainers", "simtrue.trainers.gym")
PROBE = """\
import json
from pathlib import Path

import numpy as np


def look(argument):
    def kind(value):
        if isinstance(value, np.ndarray):
            return f"array of {value.ndim} dimensions"
        return "mapping" if hasattr(value, "keys") else "number" if np.isscalar(value) else "other"

    kinds = {name: kind(getattr(argument, name)) for name in dir(argument) if not name.startswith("_")}
    Path("seen.json").write_text(json.dumps(kinds))
    raise RuntimeError("seen enough")


reward = look
"""
"""A controller and a policy in one. It notes what it is given and stops the command, so that nothing is fitted."""


def application():
    """The commands behind the installed `simtrue` program."""
    [program] = metadata.entry_points(group="console_scripts", name="simtrue")
    members = vars(importlib.import_module(program.module)).values()
    return next(member for member in members if isinstance(member, typer.Typer))


def invoke(folder, line, status=0):
    """Run `simtrue` in this process, and return what it printed."""
    with contextlib.chdir(folder):
        result = CliRunner().invoke(application(), line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def python_api():
    for module_name in MODULES:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            member = getattr(module, name)
            path = f"{module_name}.{name}"
            if inspect.ismodule(member):
                yield path, "module"
            elif inspect.isclass(member):
                yield from class_api(path, member)
            elif callable(member):
                yield from signature(path, member)


def class_api(path, cls):
    for base in cls.__mro__[1:]:
        if base.__name__ in ("Exception", "Mapping", "SimtrueError", "Wrapper"):
            yield f"{path} is a {base.__name__}", True
    defined = {name for base in cls.__mro__ if base.__module__.startswith("simtrue") for name in vars(base)}
    for name in sorted(defined):
        if name == "__init__" or not name.startswith("_"):
            member = getattr(cls, name)
            if callable(member):
                yield from signature(f"{path}.{name}", member)
            else:
                yield f"{path}.{name}", "attribute"


def signature(path, function):
    parameters = inspect.signature(function).parameters.values()
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    yield f"{path} requires", sorted(p.name for p in parameters if p.default is p.empty and p.kind not in variadic)
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{path}(#{position})", parameter.name
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{path}({parameter.name}=)", None if parameter.default is parameter.empty else parameter.default


def command_line():
    for name, command in typer.main.get_command(application()).commands.items():
        path = f"$ simtrue {name}"
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
        required = [f"#{position}" for position, argument in enumerate(arguments) if argument.required]
        yield f"{path} requires", required + sorted(option.opts[0] for option in options if option.required)
        for position, argument in enumerate(arguments):
            yield f"{path} #{position}", "many" if argument.nargs == -1 else "one"
        for option in options:
            for flag in option.opts:
                yield f"{path} {flag}", {"default": option.default, "takes_value": not option.is_flag}
                if option.envvar:
                    yield f"{path} {flag} from ${option.envvar}", True


def callback_arguments(folder):
    def seen(label, line):
        invoke(folder, line, status=2)
        kinds = json.loads((folder / "seen.json").read_text())
        (folder / "seen.json").unlink()
        return [(f"{label}.{name}", kind) for name, kind in kinds.items()]

    (folder / "probe.py").write_text(PROBE)
    yield from seen("policy: state", "evaluate rig --policy probe.py:look")
    project = json.loads((folder / "params.yaml").read_text())
    project["robots"]["rig"]["plugins"] = {"controller": "probe.py:look"}
    (folder / "params.yaml").write_text(json.dumps(project))
    yield from seen("controller: step", "fit rig")


if __name__ == "__main__":
    surface = dict([*python_api(), *command_line(), *callback_arguments(Path(sys.argv[1]))])
    print(json.dumps(surface, default=str))
