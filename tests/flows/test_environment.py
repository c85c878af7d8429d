import os
import urllib.request

import pytest
import requests

import rigs
from simtrue_flows import environment, terminal
from simtrue_flows.outages import Unreachable
from simtrue_flows.tracking import store


def test_loopback_goes_past_a_proxy_and_the_users_exceptions_stay(monkeypatch):
    monkeypatch.setattr(os, "environ", {"http_proxy": "http://127.0.0.1:9", "NO_PROXY": "lab.example"})
    environment.quiet()
    assert all(map(urllib.request.proxy_bypass_environment, ("127.0.0.1:4200", "lab.example")))
    assert not urllib.request.proxy_bypass_environment("other.example")


def test_running_out_of_memory_is_one_message(capsys):
    try:
        rigs.np.empty(2**55)
    except MemoryError as error:
        terminal.report_failure(error)
    said = capsys.readouterr().err
    assert "ran out of memory" in said and "Traceback" not in said


def test_an_artifacts_http_error_names_mlflow(tmp_path):
    with pytest.raises(Unreachable, match=r"MLflow's artifact store.*limit the size"), store.connected(tmp_path):
        raise requests.HTTPError("413 Client Error: Request Entity Too Large")


def test_a_ctrl_c_during_a_finalizer_is_not_lost():
    import subprocess
    import sys

    script = """
import signal, time
from simtrue_flows import environment
signal.signal(signal.SIGINT, signal.default_int_handler)
environment.keep_interrupts()
class Closing:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
try:
    Closing()
    for _ in range(2000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
