"""An ONNX file, run on every episode."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simtrue.arrays import Array
from simtrue.errors import InputError, suggest
from simtrue.trainers.evaluate.deployed.metadata import Metadata

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_SAME = 1e-5
"""Of the outputs' range. A batch sums in another order, in single precision."""


class Opened:
    def __init__(self, file: Path, content: bytes | None = None) -> None:
        """With `content`, the file is not read, and only gives its name to messages."""
        self.file = file
        self.session = _session(file, content)
        self._content = content
        self.metadata = Metadata(self.session.get_modelmeta().custom_metadata_map, str(file))

    def for_any_batch(self) -> Any:
        """A session in which the first axis of the inputs is open. Its graph may still hold a batch of 1."""
        import onnx

        model = onnx.load(self.file) if self._content is None else onnx.load_from_string(self._content)
        del model.graph.value_info[:]
        for end in (*model.graph.input, *model.graph.output):
            for axis in end.type.tensor_type.shape.dim[:1]:
                axis.dim_param = "episode"
        return _session(self.file, model.SerializeToString())


class Network:
    def __init__(self, opened: Opened, output: str | None, memory: Mapping[str, str]) -> None:
        self._file = file = opened.file
        self._opened = opened
        self._session = opened.session
        self._is_batched: bool | None = None
        """Whether it gives each row of a batch what it gives that row alone. None until rows have differed."""
        self._inputs = {given.name: given for given in self._session.get_inputs()}
        outputs = [given.name for given in self._session.get_outputs()]
        self._outputs = [output or outputs[0], *memory.values()]
        self._memory = list(memory)
        for kind, names, known in (("output", self._outputs, outputs), ("input", memory, self._inputs)):
            for name in names:
                if name not in known:
                    raise InputError(f"{file} has no {kind} '{name}'. {suggest(name, known)}")
        self.observed = [name for name in self._inputs if name not in memory]
        """The inputs that the observation fills."""

    def run(self, observations: Mapping[str, Array], memory: list[list[Array]]) -> Array:
        """(episode, output), from (episode, entry). `memory` is empty at first, and is updated.

        Most exporters fix the batch at 1, and recurrent ones put it on any axis. Those run episode by episode,
        unless a batch is seen to give the same.
        """
        count = len(next(iter(observations.values())))
        feeds = {name: self._shaped(name, table) for name, table in observations.items()}
        if not self._memory and (self._is_batched or all(_is_batched(self._inputs[name]) for name in feeds)):
            return np.asarray(self._infer(feeds)[0], float).reshape(count, -1)

        if not memory:
            memory += [[self._zeros(name) for name in self._memory]] * count
        answers = []
        for k in range(count):
            own = {name: table[k].reshape(_shape(self._inputs[name], -1)) for name, table in feeds.items()}
            answer, *memory[k] = self._infer(own | dict(zip(self._memory, memory[k], strict=True)))
            answers.append(answer.ravel())
        if self._is_batched is None and not self._memory and np.ptp(answers, axis=0).any():
            self._try_a_batch(feeds, np.array(answers))
        return np.array(answers, float)

    def _try_a_batch(self, feeds: Mapping[str, Array], expected: Array) -> None:
        try:
            session = self._opened.for_any_batch()
            [found] = session.run(self._outputs, feeds)
            self._is_batched = bool(np.abs(found.reshape(expected.shape) - expected).max() <= _SAME * np.ptp(expected))
        except Exception:  # its errors share no base class
            self._is_batched = False
        if self._is_batched:
            self._session = session

    def _shaped(self, name: str, table: Array) -> Array:
        given = self._inputs[name]
        shape = _shape(given, -1)
        if -1 not in shape and math.prod(shape) != table.shape[1]:
            raise InputError(
                f"The input '{name}' of {self._file} takes {math.prod(shape)} numbers, and the observation has "
                f"{table.shape[1]}. Correct its terms, joints or history."
            )
        return table.astype(_TYPES.get(given.type, np.float32)).reshape(len(table), *shape[len(shape) > 1 :])

    def _zeros(self, name: str) -> Array:
        return np.zeros(_shape(self._inputs[name], 1), _TYPES.get(self._inputs[name].type, np.float32))

    def _infer(self, feeds: Mapping[str, Array]) -> list[Array]:
        try:
            return list(self._session.run(self._outputs, feeds))
        except Exception as error:  # its errors share no base class
            raise InputError(f"{self._file} failed on the observation: {_brief(error)}. Check its inputs.") from None


def _is_batched(given: Any) -> bool:
    return len(given.shape) > 1 and not isinstance(given.shape[0], int)


def _shape(given: Any, open_size: int) -> list[int]:
    """For one episode."""
    shape = [size if isinstance(size, int) else open_size for size in given.shape]
    return [1, *shape[1:]] if _is_batched(given) else shape


def _session(file: Path, content: bytes | None) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise InputError(f"{file} needs ONNX Runtime. Install it with: pip install 'simtrue[onnx]'") from None
    if content is None and not file.is_file():
        raise InputError(f"There is no {file}. Name the network under onnx, relative to the policy's YAML file.")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # so that results do not depend on the number of cores
    options.log_severity_level = 4  # its errors come as exceptions too
    if content is not None:  # or it takes weights from the current folder, which are neither hashed nor sent along
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    source = str(file) if content is None else content
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"{file} cannot be loaded as ONNX: {_brief(error)}. Export it again, with its weights in the one file."
        ) from None


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")
