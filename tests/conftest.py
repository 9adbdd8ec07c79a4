"""Fixtures for the end-to-end and interop tests."""
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness.gateway import Gateway
from harness.nginx import start_nginx
from harness.origin import Origin, echo
from harness.pki import HOSTS, Authority
from harness.postern import Postern
from harness.processes import Processes, release_ports


def pytest_configure():
    """nohup and `&` leave these ignored, which children inherit and a shell cannot trap. A handler
    that does nothing is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def folder():
    """Unlike tmp_path it is short enough for a socket's name, and another user can enter it."""
    path = Path(tempfile.mkdtemp(prefix="postern-"))
    path.chmod(0o755)
    yield path
    if not os.environ.get("KEEP_TEST_FOLDERS"):
        shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def authority(folder):
    return Authority(folder)


@pytest.fixture
def processes(folder):
    started = Processes(folder)
    yield started
    started.close()
    release_ports()


@pytest.fixture
def postern(folder, authority, processes):
    driver = Postern(folder, authority, processes)
    yield driver
    processes.close()
    for log in driver.logs:
        print(log.read_text(errors="replace"))
    driver.check_outputs()


@pytest.fixture
def serve(postern):
    """serve(policy, ...) starts a Gateway."""
    return lambda policy, **settings: Gateway(postern, policy, **settings)


@pytest.fixture
def origins(authority):
    """origins(handler=echo, tls=True, host=HOSTS[0], identity=None) starts an Origin."""
    started = []

    def start(handler=echo, tls=True, host=HOSTS[0], identity=None):
        context = (identity or authority.issue(host)).context() if tls else None
        started.append(Origin(handler, context, host))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def origin(origins):
    """An echoing origin over TLS."""
    return origins()


@pytest.fixture
def nginx(authority, processes):
    """nginx(server="", http="", http2=False, tls=True) starts one."""
    return lambda tls=True, **settings: start_nginx(
        processes, authority.issue() if tls else None, **settings)
