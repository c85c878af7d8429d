"""One robot's way through a run: a task per stage. DVC decides what is stale."""

from __future__ import annotations

import json
from typing import Any

from prefect.states import Completed, State

from simtrue import manifest, progress
from simtrue.errors import InputsChanged, SimtrueError
from simtrue.job import Job, load_job, write_precedent
from simtrue.settings import Project
from simtrue.stages.pieces import Spread
from simtrue.stages.run import exclusive
from simtrue.stages.table import STAGES
from simtrue.validation import words
from simtrue_flows import validations
from simtrue_flows.orchestration import steps
from simtrue_flows.orchestration.outcome import Outcome
from simtrue_flows.orchestration.tasks import Tasks
from simtrue_flows.outages import Unreachable
from simtrue_flows.tracking import store
from simtrue_flows.versioning import dvcfile, freshness, storage
from simtrue_flows.versioning.records import Records

_MAX_STARTS = 3
"""A log that changes under a run starts the robot again. One that is still being recorded must not do so for ever."""


class Refit:
    """Pull the logs, run the stale stages, and publish. A run that syncs also validates new logs first, and pushes."""

    def __init__(
        self, project: Project, robot: str, tasks: Tasks, records: Records, spread: Spread, push: bool
    ) -> None:
        self._project = project
        self._robot = robot
        self._tasks = tasks
        self._records = records
        self._spread = spread
        self._should_push = push
        self._stages_run: list[str] = []
        self._manifest: manifest.Manifest | None = None
        self._pushed = False
        self._receipt: dict[str, Any] = {}
        self._errors: list[Exception] = []
        self._notes: list[str] = []

    @property
    def outcome(self) -> Outcome:
        """How far it has come."""
        return Outcome(
            self._robot,
            tuple(self._stages_run),
            self._manifest,
            self._pushed,
            self._receipt,
            tuple(self._errors),
            tuple(self._notes),
        )

    def run(self) -> Outcome:
        """Errors become part of the outcome, so that they stop no other robot."""
        try:
            self._attempt_until_inputs_settle()
        except Exception as error:
            self._errors.append(error)
        freshness.review(self._project, self._robot)  # marks a report that is left over from before a failure
        return self.outcome

    def _attempt_until_inputs_settle(self) -> None:
        for start in range(1, _MAX_STARTS + 1):
            try:
                self._attempt()
                return
            except InputsChanged:
                if start == _MAX_STARTS:
                    raise
                self._manifest = None

    def _attempt(self) -> None:
        """One job serves every stage, so files that are edited meanwhile cannot mix into the result."""
        logs = self._project.robot(self._robot).logs
        self._tasks.run("pull", self._robot, lambda: storage.fetch_logs(self._project.root, logs))
        job = load_job(self._project, self._robot)
        with exclusive(job):
            if self._should_push:
                self._validate_new_logs(job)
            if self._should_push and job.settings.chooses:
                job = self._with_champions_choice(job)
            for stage in dvcfile.BEFORE_PUBLISH:
                self._stage_task(job, stage)
            self._manifest = manifest.load(job.results)
            if self._should_push:
                self._push_task(logs)
            self._stage_task(job, "publish")
            self._receipt = json.loads((job.results / dvcfile.RECEIPT).read_bytes())

    def _validate_new_logs(self, job: Job) -> None:
        """Before the refit absorbs them. Whatever it finds, and if it cannot be done, the refit goes on."""

        def validate() -> None:
            from simtrue_flows.tracking.validations import log_validation  # MLflow takes seconds to import

            try:
                record = validations.make(self._project, self._robot, fit, logs)
                self._notes.append(f"Before the refit: {words.headline(self._robot, record.validation)}")
                log_validation(self._project.root, record)
            except SimtrueError as error:
                self._notes.append(f"The validation of the new logs was not recorded. {error}")

        try:
            fit = manifest.load(job.results)
        except SimtrueError:  # there is no fit yet
            return
        if fit.accepted and (logs := validations.logs_since(self._project, self._robot, fit)):
            self._tasks.run("validate", self._robot, validate)

    def _with_champions_choice(self, job: Job) -> Job:
        """Only for a fit that is stale anyway, so that a new champion alone starts no refit."""
        root = self._project.root
        self._stage_task(job, "inputs")
        if not self._records.is_stale(dvcfile.target("identify", self._robot)):
            return job
        from simtrue_flows.tracking.registry import champions_choice  # MLflow takes seconds to import

        try:
            with store.connected(root) as client:
                precedent = champions_choice(client, self._robot)
        except Unreachable:  # the last one that was seen stands, and `publish` will say that MLflow is down
            return job
        if precedent is None:
            return job
        write_precedent(root, self._robot, precedent)
        return load_job(self._project, self._robot)

    def _push_task(self, logs: str) -> None:
        """The result is worth publishing even if the remote is down."""
        self._records.write()
        try:
            self._tasks.run("push", self._robot, lambda: storage.push(self._project.root, logs, self._robot))
            self._pushed = True
        except SimtrueError as error:
            self._errors.append(error)

    def _stage_task(self, job: Job, stage: str) -> None:
        self._tasks.run(stage, self._robot, lambda: self._run_if_stale(job, stage))

    def _run_if_stale(self, job: Job, stage: str) -> State[None] | None:
        """`inputs` always runs. So does `publish`: it adds nothing if the store has the run, which it may have lost."""
        target = dvcfile.target(stage, self._robot)
        computes = stage in STAGES
        if computes and not self._records.is_stale(target):
            return Completed(name="Cached", message="Nothing that it reads has changed.")
        progress.say(stage)
        logs_digest = self._records.logs_digest(self._robot) if stage == "publish" else None
        steps.run_step(self._project, job, stage, self._spread, logs_digest)
        self._records.record(target)
        if computes and stage not in self._stages_run:
            self._stages_run.append(stage)
        return None
