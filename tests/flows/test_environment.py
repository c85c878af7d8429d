import contextlib
import http.server
import os
import socket
import threading
import urllib.request

import pytest
import requests

import rigs
from simtrue_flows import environment, terminal
from simtrue_flows.outages import Unreachable, fault_of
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


@contextlib.contextmanager
def server_that_answers(status):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def upload_by_http(address, file):
    requests.put(f"{address}/{file.name}").raise_for_status()


def upload_to_s3(address, file):
    boto3 = pytest.importorskip("boto3")
    client = boto3.client("s3", "us-east-1", endpoint_url=address, aws_access_key_id="a", aws_secret_access_key="b")
    client.upload_file(str(file), "bucket", file.name)


@pytest.mark.parametrize("upload", [upload_by_http, upload_to_s3])
@pytest.mark.parametrize("status", [413, 403])
def test_a_failed_upload_names_mlflow_and_only_status_413_the_size(tmp_path, upload, status):
    file = tmp_path / "run413.html"
    file.touch()
    with (
        server_that_answers(status) as address,
        pytest.raises(Unreachable, match="MLflow's artifact store") as raised,
        store.connected(tmp_path),
    ):
        upload(address, file)
    assert ("limit the size" in str(raised.value)) == (status == 413)


def test_a_closed_port_is_called_refused():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert fault_of(lambda: requests.get(address)) == "the connection was refused"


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
