"""`record`: what it sends, when it stops, and what it leaves on the disk."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import rigs
from released_surface import invoke
from rigs import SERVO, pendulum
from simtrue import InputError
from simtrue.errors import SimtrueError
from simtrue.excite import record


@pytest.fixture
def robot(tmp_path):
    """`ask(commands)` sends them, and `ask(None)` only reads. `ask.sent` keeps what was sent."""
    (tmp_path / "robot.xml").write_text(pendulum(0.03, 0.6, actuator=SERVO).replace("0.002", "0.0005"))
    script = [sys.executable, rigs.SUPPORT / "simulated_robot.py", tmp_path / "robot.xml"]
    rigs.table(
        {"ctrl.drive": rigs.tones(5, size=0.5, dt=0.01)[:, 0] * np.minimum(np.arange(500) / 50, 1)}, 0.01
    ).to_parquet(tmp_path / "s.parquet")
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:

        def ask(commands=None):
            ask.sent += [commands] * bool(commands)
            print(json.dumps(commands), file=process.stdin)
            return json.loads(process.stdout.readline())

        ask.sent = []
        ask()
        yield ask


def test_a_recording_from_another_process_gives_its_values(tmp_path, robot, monkeypatch):
    monkeypatch.setattr("simtrue.excite.recorder.MAX_STALL", 60)  # a busy test machine is no fault
    log = pd.read_parquet(
        record(tmp_path / "s.parquet", tmp_path / "log.parquet", read=robot, send=robot, clamp={"*": (-0.3, 0.4)})
    )
    assert (log["ctrl.drive"].count(), log["ctrl.drive"].min(), log["ctrl.drive"].max()) == (500, -0.3, 0.4)
    assert rigs.value(rigs.fit(tmp_path / "p", log, pendulum(actuator=SERVO)), "joint.hinge.damping") == approx(
        0.6, rel=0.2
    )


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_fault_stops_the_robot_gently_and_keeps_the_log(tmp_path, robot, monkeypatch, fault):
    monkeypatch.setattr("simtrue.excite.recorder.MAX_STALL", 60)

    def read():
        if len(robot.sent) == 70:
            raise fault
        return robot()

    with pytest.raises(fault):
        record(
            tmp_path / "s.parquet",
            tmp_path / "log.parquet",
            read=read,
            send=robot,
            gains={"drive": (20, 1)},
            gain_scale=0.5,
        )
    assert robot.sent[-1] == {"ctrl.drive": 0, "ctrl.drive.kp": 10, "ctrl.drive.kd": 0.5}
    assert np.abs(np.diff([row["ctrl.drive"] for row in robot.sent[69:]])).max() < 0.03
    assert pd.read_parquet(tmp_path / "log.parquet").count()[["qpos.hinge", "ctrl.drive.kp"]].tolist() == [70, 70]


def test_a_stalled_loop_calls_stop_and_a_misspelt_clamp_sends_nothing(tmp_path, robot, monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'drive'"):
        record(tmp_path / "s.parquet", tmp_path / "log.parquet", read=robot, send=robot, clamp={"driev": (0, 1)})
    monkeypatch.setattr("simtrue.excite.recorder.MAX_STALL", 0)
    stops = []
    with pytest.raises(Exception, match="behind"):
        record(tmp_path / "s.parquet", tmp_path / "log.parquet", read=robot, send=robot, stop=lambda: stops.append(1))
    assert (robot.sent, stops) == ([], [1])


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Plays a ramp of 0.2 s. `play.sent` keeps what was sent."""
    monkeypatch.setattr("simtrue.excite.recorder.MAX_STALL", 60)
    rigs.table({"ctrl.knee": np.arange(20) / 100, "ctrl.hip": 0.5}, 0.01).to_parquet(tmp_path / "s.parquet")

    def run(read=lambda: {"qpos.knee": 0, "qpos.hip": 0.5}, **options):
        options.setdefault("send", run.sent.append)
        return record(tmp_path / "s.parquet", tmp_path / "log.parquet", read=read, **options)

    run.sent = []
    return run


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        ({"qpos.knee": 1.5, "qpos.hip": 0.5}, {}, r"qpos\.knee is 1\.5"),
        ({"qpos.knee": 0, "qpos.hip": np.nan}, {}, r"qpos\.hip is nan"),
        ({"angle": 0}, {}, "does not show"),
        ({"angle": 40}, {"start": {"angle": (-5, 5)}}, "angle is 40"),
        ({"angle": 0}, {"start": {"angel": (-5, 5)}}, "angel"),
        ({"qpos.knee": 0}, {"gains": {"*": (np.nan, 1)}}, "gains"),
    ],
)
def test_nothing_is_sent_to_a_robot_that_is_not_seen_at_the_start(tmp_path, play, readings, options, message):
    with pytest.raises(InputError, match=message):
        play(lambda: readings, **options)
    assert (play.sent, list(tmp_path.glob("log*"))) == ([], [])


def test_a_stated_start_is_taken_and_only_the_log_is_left(tmp_path, play):
    log = play(lambda: {"angle": 40}, start={"angle": (35, 45)})
    assert (pd.read_parquet(log)["ctrl.knee"].count(), list(tmp_path.glob("log*"))) == (20, [log])


@pytest.mark.parametrize("kept", ["log.parquet", "log.jsonl"])
def test_no_recording_is_overwritten(tmp_path, play, kept):
    (tmp_path / kept).write_text("mine")
    with pytest.raises(InputError, match=kept):
        play()
    assert (play.sent, (tmp_path / kept).read_text()) == ([], "mine")


def test_the_glide_home_outlasts_a_bus_that_drops_commands(play):
    calls = []

    def send(commands):
        calls.append(commands["ctrl.knee"])
        if 10 < len(calls) < 15:
            raise OSError

    with pytest.raises(OSError):
        play(send=send)
    assert calls[-1] == 0


PLAYER = """
import resource, sys, time
from pathlib import Path
from simtrue.excite import record

fault, sent = sys.argv[1], []

def read():
    if len(sent) == 30:
        print(flush=True)
        if fault == "hangs":
            time.sleep(60)
        if fault == "disk fills":
            resource.setrlimit(resource.RLIMIT_FSIZE, (Path("log.jsonl").stat().st_size + 10, -1))
    return {"qpos.knee": float("nan") if fault == "sensor dies" and len(sent) >= 30 else 0.0}

def stop():
    time.sleep(0.2)
    Path("stopped").touch()
    if fault == "disk full at the end":
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, -1))

record("s.parquet", "log.parquet", read=read, send=sent.append, stop=stop)
"""


def run_player(folder, fault, rows=3000, *signals):
    """In a process of its own, which gets the signals after 30 commands."""
    rigs.table({"ctrl.knee": np.arange(rows) / 1000}, 0.01).to_parquet(folder / "s.parquet")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def with_default_handlers():
        for number in {*signals} - {signal.SIGKILL}:
            signal.signal(number, signal.SIG_DFL)

    command = [sys.executable, "-c", PLAYER, fault]
    with subprocess.Popen(command, cwd=folder, preexec_fn=with_default_handlers, **pipes) as player:
        player.stdout.readline()
        for number in signals:
            player.send_signal(number)
            time.sleep(0.05)
        _, errors = player.communicate(timeout=20)
    return player.returncode, errors


def assert_logged(folder):
    commands = pd.read_parquet(folder / "log.parquet")["ctrl.knee"].dropna().to_numpy()
    assert len(commands) >= 30 and commands == approx(np.arange(len(commands)) / 1000)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"])
def test_a_signal_stops_the_robot_and_a_second_one_does_not_cut_that_short(tmp_path, name):
    number = signal.Signals[name]
    status, _ = run_player(tmp_path, "", 3000, number, signal.SIGTERM)
    assert status == 128 + number and (tmp_path / "stopped").exists()
    assert_logged(tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("hangs", "did not return"), ("sensor dies", "no number"), ("disk fills", "cannot be written")],
)
def test_a_fault_in_mid_run_stops_the_robot(tmp_path, fault, message):
    _, errors = run_player(tmp_path, fault)
    assert message in errors and (tmp_path / "stopped").exists()
    assert_logged(tmp_path)


@pytest.mark.parametrize(("fault", "rows", "signals"), [("disk full at the end", 40, []), ("", 3000, [signal.SIGKILL])])
def test_a_recording_outlasts_a_full_disk_and_a_crash(tmp_path, fault, rows, signals):
    _, errors = run_player(tmp_path, fault, rows, *signals)
    assert signals or "simtrue import log.jsonl --to ." in errors
    invoke(tmp_path, "import log.jsonl --to .")
    assert_logged(tmp_path)


def test_a_log_that_appears_meanwhile_is_kept_and_so_is_the_recording(tmp_path, play):
    with pytest.raises(SimtrueError, match=r"log\.jsonl"):
        play(stop=lambda: (tmp_path / "log.parquet").write_text("mine"))
    assert (tmp_path / "log.parquet").read_text() == "mine"
    assert len((tmp_path / "log.jsonl").read_text().splitlines()) == 40
