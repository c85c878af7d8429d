"""The real servers, on loopback, and `simtrue` in a forked process that skips its slow imports."""

import contextlib
import itertools
import multiprocessing
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

IDENTITY = {f"GIT_{who}_{key}": "test@example.org" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


_PORTS = itertools.count(20_000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")))
"""Below those that the system gives to outgoing connections, one of which could take a port before its server does."""


def free_port():
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return found


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def hear_ctrl_c():
    """A test runner may be started with the signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def running(line, folder, ready=lambda: True, user=None, **variables):
    """Its output goes to `process.log`."""
    folder.mkdir(parents=True, exist_ok=True)
    hear_ctrl_c()
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            shlex.split(line),
            cwd=folder,
            env=os.environ | IDENTITY | {"HOME": str(folder)} | variables,
            stdout=log,
            stderr=log,
            user=user,
            start_new_session=True,
        )
        process.log = Path(log.name)
        try:
            until(lambda: process.poll() is not None or ready())
            assert process.poll() is None, process.log.read_text()
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("prefect")
    api = f"http://127.0.0.1:{port}/api"
    with running(
        f"prefect server start --host 127.0.0.1 --port {port} --no-ui", folder, lambda: answers(f"{api}/health")
    ):
        yield api


@pytest.fixture(scope="module")
def postgres():
    if not (found := shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)):
        pytest.skip("PostgreSQL's initdb is neither on PATH nor under /usr/lib/postgresql")
    programs, port, user = Path(found).resolve().parent, free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        if user:  # PostgreSQL refuses to run as root
            shutil.chown(name, user)
        create = [found, "--auth=trust", "--username=lab", "--encoding=UTF8", "--no-sync", f"{name}/data"]
        subprocess.run(create, user=user, cwd=name, check=True, capture_output=True)
        ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        line = f"{programs}/postgres -D data -h 127.0.0.1 -p {port} -k {name} -F"
        with running(line, Path(name), lambda: subprocess.run(ready).returncode == 0, user) as server:
            yield f"postgresql+psycopg2://lab@127.0.0.1:{port}/postgres"
            server.send_signal(signal.SIGINT)
            server.wait()


@pytest.fixture(scope="module")
def mlflow_server(postgres, tmp_path_factory):
    port = free_port()
    line = f"mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri {postgres}"
    url, folder = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("mlflow")
    with running(line, folder, lambda: answers(f"{url}/health"), MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        yield url


S3_KEYS = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "lab", "AWS_DEFAULT_REGION": "us-east-1"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The address of a store with the bucket `lab`."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's weed is not on PATH")
    import s3fs

    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    line = (
        "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -master.telemetry=false -master.volumeSizeLimitMB=64 "
    )
    line += "-volume.max=40 -s3.port.iceberg=0 " + " ".join(f"-{key}={port}" for key, port in ports.items())
    url = f"http://127.0.0.1:{ports['s3.port']}"
    with running(line, tmp_path_factory.mktemp("s3"), lambda: listens(ports["s3.port"]), **S3_KEYS):
        s3fs.S3FileSystem(key="lab", secret="lab", endpoint_url=url).mkdir("lab")
        yield url


def hurry():
    from simtrue_flows import outages

    outages.PROBE_TIMEOUT = 0.5


def _as_simtrue(folder, line, variables, output, fault):
    from simtrue_flows import cli

    os.chdir(folder)
    os.environ.update(variables)
    for descriptor in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = ["simtrue", *shlex.split(line)]
    hear_ctrl_c()
    if fault:
        fault()
    cli.main()


def _become_dvc():
    from dvc.cli import main

    sys.exit(main(sys.argv[1:]))


class Forks:
    def __init__(self, folder):
        self.context, self.folder = multiprocessing.get_context("forkserver"), folder
        self.context.set_forkserver_preload(["preloaded"])

    def start(self, folder, line, fault=None, **variables):
        """`fault` is called in the new process first."""
        descriptor, output = tempfile.mkstemp(dir=self.folder)
        os.close(descriptor)
        process = self.context.Process(target=_as_simtrue, args=(folder, line, IDENTITY | variables, output, fault))
        process.start()
        return process, Path(output)

    def finish(self, started, status=0):
        process, output = started
        process.join(400)
        assert process.exitcode == status and "Traceback" not in output.read_text(), output.read_text()
        return output.read_text()

    def dvc(self, folder, line, **variables):
        return self(folder, line, fault=_become_dvc, **variables)

    def __call__(self, folder, line, status=0, fault=None, **variables):
        return self.finish(self.start(folder, line, fault, **variables), status)


@pytest.fixture(scope="session")
def simtrue(prefect_server, tmp_path_factory):
    """Run the command against the shared Prefect server, and check its exit status."""
    home = tmp_path_factory.mktemp("forks")
    forks = Forks(home)
    with pytest.MonkeyPatch.context() as patch:  # Prefect reads these once, when the fork server imports it
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
        for name, value in {"PREFECT_API_URL": prefect_server, "HOME": str(home), "PYTHONPATH": paths}.items():
            patch.setenv(name, value)
        forks(home, "--help")
    return forks


def git(folder, line):
    done = subprocess.run(["git", *line.split()], cwd=folder, env=os.environ | IDENTITY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
