"""Any action as a Prefect task, which is retried while a service is down."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from simtrue.errors import SimtrueError
from simtrue_flows.addresses import redacted
from simtrue_flows.outages import Unreachable

_BACKOFF_BASE = 5.0
"""The n-th retry waits this to the n-th power, in seconds: soon after a hiccup, and seldom in a long outage."""
_MAX_RETRY_DELAY = 600
"""Seconds, so that a service which is back is noticed within ten minutes."""

_action: contextvars.ContextVar[Callable[[], Any]] = contextvars.ContextVar("action")
"""Prefect copies a task's parameters and code to every worker. So the action travels beside the parameters, and only
a plain function, which is copied by name, refers to it."""


class Tasks:
    """Runs the tasks of one flow run, and counts them."""

    def __init__(self, retries: int) -> None:
        self._delays = [min(_BACKOFF_BASE**retry, _MAX_RETRY_DELAY) for retry in range(1, retries + 1)]
        self.count = 0

    def run(self, name: str, subject: str, action: Callable[[], Any]) -> None:
        """The Prefect UI shows it as `<name>-<subject>`."""
        self.count += 1
        named_task = _step.with_options(name=name, retries=len(self._delays), retry_delay_seconds=self._delays or 0)
        token = _action.set(action)
        try:
            named_task(f"{name}-{subject}")
        finally:
            _action.reset(token)


def _is_outage(_task: Any, _run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Unreachable)


@task(task_run_name="{label}", cache_policy=NO_CACHE, retry_condition_fn=_is_outage, persist_result=False)
def _step(label: str) -> Any:
    return _call_action()


def _call_action() -> Any:
    """Prefect's server keeps the text of a task's error. simtrue's own have no password, but a library's may."""
    try:
        return _action.get()()
    except Exception as error:
        public_text = redacted(str(error))
        if isinstance(error, SimtrueError) or public_text == str(error):
            raise
        raise SimtrueError(f"{type(error).__name__}: {public_text}") from None
