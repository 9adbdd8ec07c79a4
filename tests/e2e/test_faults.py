"""Crashes, shortages and jumps. After each, the log verifies and has all that the origin saw."""
import http.client
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from harness.gateway import allow
from harness.needs import ROOT, need, need_root
from harness.origin import Reply
from harness.postern import EXECUTABLE
from harness.processes import descendants, is_listening, wait_until

IS_SANITIZED = b"__asan_init" in EXECUTABLE.read_bytes()
BROKEN = (OSError, http.client.HTTPException)
MIB = 1 << 20


@pytest.fixture
def origin(origins):
    """/stream starts and then waits; /endless sends for as long as it is read, up to 4 GiB."""
    ending = threading.Event()

    def stream():
        yield b"first\n"
        ending.wait(120)

    def answer(request):
        if request.path.startswith("/stream"):
            return Reply(stream())
        if request.path.startswith("/endless"):
            return Reply(itertools.repeat(b" " * 65536, 65536))
        return Reply(b"done")

    yield origins(answer)
    ending.set()


@pytest.fixture
def policy(postern, origin):
    postern.secret("API_KEY")
    return {"network": {"allow": allow(origin)},
            "secrets": {"API_KEY": {"hosts": [origin.authority], "add": "bearer"}}}


def status_of(sandbox, url):
    with suppress(*BROKEN):
        return sandbox.request(url, "POST", b"body").status


def await_service(sandbox, origin):
    wait_until(lambda: status_of(sandbox, f"{origin.url}/{os.urandom(8).hex()}") == 200, "service")


def open_stream(sandbox, origin, path="/stream"):
    connection = sandbox.connection(origin.url)
    connection.request("GET", f"{path}/{os.urandom(8).hex()}")
    reply = connection.getresponse()
    assert reply.status == 200
    reply.connection = connection
    return reply


def check_log(postern, origin):
    postern("audit", "verify")
    seen = [request.path for request in origin.requests]
    assert seen and len(seen) == len(set(seen)), "a request was sent twice"
    assert set(seen) <= {record["path"] for record in postern.records("request", verdict="allow")}


@contextmanager
def load_on(gateway, origin):
    """Four clients, each sending distinct POSTs on a kept connection."""
    ending, numbers = threading.Event(), itertools.count()

    def client():
        connection = gateway.connection(origin.url)
        for _ in range(20000):
            try:
                connection.request("POST", f"/load/{next(numbers)}", b"body")
                connection.getresponse().read()
            except BROKEN:
                connection.close()
                ending.wait(0.02)
            if ending.is_set():
                break

    assert gateway.tls
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            wait_until(lambda: len(origin.requests) > 50, "load")
            yield
        finally:
            ending.set()
    for each in clients:
        each.result()


@pytest.mark.parametrize("role", ["edge", "egress", "auditor", "resolver"])
def test_a_killed_role_comes_back(serve, postern, policy, origin, role):
    gateway = serve(policy)
    with load_on(gateway, origin):
        for _ in range(3):
            stream = open_stream(gateway, origin)
            victim = wait_until(lambda: gateway.roles(role))[-1]
            os.kill(victim, signal.SIGKILL)
            if role in ("edge", "egress"):
                with pytest.raises(BROKEN):
                    stream.read()
            wait_until(lambda: gateway.roles(role) and victim not in gateway.roles(role), role)
            await_service(gateway, origin)
    gateway.stop()
    check_log(postern, origin)


@pytest.mark.parametrize("victims", ["the supervisor", "all"])
def test_a_killed_gateway_restarts_with_no_clean_up(serve, postern, policy, origin, victims):
    gateway = serve(policy)
    with load_on(gateway, origin):
        stream, children = open_stream(gateway, origin), descendants(gateway.process.pid)
        for pid in (children if victims == "all" else []) + [gateway.process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with pytest.raises(BROKEN):
            stream.read()
        wait_until(lambda: not any(is_running(pid) for pid in children), "the roles' end")
        wait_until(lambda: not is_listening(gateway.port), "the listener's end")
        gateway.start()
        await_service(gateway, origin)
    gateway.stop()
    check_log(postern, origin)


def is_running(pid):
    with suppress(OSError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()


def test_sigterm_ends_open_streams_and_records_them(serve, postern, policy, origin):
    gateway = serve(policy)
    streams = [open_stream(gateway, origin) for _ in range(5)]
    gateway.stop()
    for stream in streams:
        with pytest.raises(BROKEN):
            stream.read()
    assert len(postern.records("response")) == 5 and postern.records("stop")
    check_log(postern, origin)


def in_own_mounts(script):
    need_root()
    return [need("unshare"), "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def test_a_full_disk_stops_traffic_until_there_is_room(serve, postern, policy, origin):
    log = postern.state / "audit"
    log.mkdir(0o700, parents=True)
    postern.state.chmod(0o700)
    gateway = serve(policy, prefix=in_own_mounts(f"mount -t tmpfs -o size=1m,mode=700 log {log}"))
    disk = Path(f"/proc/{gateway.process.pid}/root{log}")
    await_service(gateway, origin)
    with pytest.raises(OSError):
        (disk / "ballast").write_bytes(bytes(2 * MIB))
    paths = (f"{origin.url}/full/{number}" for number in range(200))
    refusal = next(answer for answer in map(gateway.request, paths) if answer.status != 200)
    assert (refusal.status, refusal.reason) == (503, "audit_unavailable")
    seen = len(origin.requests)
    assert status_of(gateway, f"{origin.url}/{'x' * 5000}") == 503 and len(origin.requests) == seen
    (disk / "ballast").unlink()
    await_service(gateway, origin)
    holder = os.open(disk, os.O_RDONLY)
    gateway.stop()
    subprocess.run(["cp", "-a", f"/proc/{os.getpid()}/fd/{holder}/.", log], check=True)
    os.close(holder)
    check_log(postern, origin)


def cpu_ticks(pid):
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
              for each in [pid, *descendants(pid)]]
    return sum(int(each[11]) + int(each[12]) for each in fields)


def test_with_no_descriptors_left_it_sheds_load_and_rests(serve, postern, policy, origin):
    gateway = serve(policy, prefix=[need("prlimit"), "--nofile=64:64"])
    await_service(gateway, origin)
    edge = gateway.roles("edge")
    with ExitStack() as crowd:
        for _ in range(150):
            crowd.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))

        def rests():
            before = cpu_ticks(gateway.process.pid)
            time.sleep(0.5)
            return cpu_ticks(gateway.process.pid) - before <= 2

        wait_until(rests, "the gateway to stop spinning", 10)
    await_service(gateway, origin)
    assert gateway.roles("edge") == edge
    gateway.stop()
    check_log(postern, origin)


def capped(mebibytes):
    """AddressSanitizer reserves terabytes, so under it there is no cap."""
    return [] if IS_SANITIZED else [need("prlimit"), f"--data={mebibytes * MIB}"]


def test_an_unruly_sandbox_leaves_its_neighbour_served(serve, postern, policy, origin, processes):
    deaf = socket.create_server(("127.0.0.1", 0))
    deaf_url = f"http://api.example.test:{deaf.getsockname()[1]}"
    unruly = {**policy, "network": {"allow": [
        *allow(origin), {"host": deaf_url.removeprefix("http://"), "addresses": ["127.0.0.1"]}]}}
    gateway = serve(unruly, others={"neighbour": policy}, prefix=capped(64))
    with ExitStack() as held, deaf:
        def connect():
            client = held.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
            client.settimeout(0.5)
            return client

        slow_readers = [open_stream(gateway, origin, "/endless") for _ in range(8)]
        roles = gateway.roles("edge") + gateway.roles("egress")
        for _ in range(50):
            connect().sendall(b"GET http://api.example.test/ HTTP/1.1\r\nHost: api")
        upload = f"POST {deaf_url}/ HTTP/1.1\r\nHost: {deaf_url[7:]}\r\nContent-Length: {1 << 30}"
        refused = b"GET http://no.example.test/ HTTP/1.1\r\nHost: no.example.test\r\n\r\n"
        for head, part in [(f"{upload}\r\n\r\n".encode(), bytes(MIB)), (b"", refused * 9999)]:
            client = connect()
            with pytest.raises(OSError):  # the gateway stops reading long before the end
                client.sendall(head)
                for _ in range(512):
                    client.sendall(part)
        for number in range(20):
            assert status_of(gateway.others["neighbour"], f"{origin.url}/next-door/{number}") == 200
        assert set(roles) <= set(gateway.roles("edge") + gateway.roles("egress"))
        assert slow_readers[0].read(MIB) == b" " * MIB
    gateway.stop()
    check_log(postern, origin)


def test_input_past_each_limit_is_refused_under_a_memory_cap(serve, postern, policy, origins):
    plain = origins(tls=False, host="other.example.test")
    models = origins(tls=False, host="third.example.test")
    gateway = serve({"network": {"allow": allow(plain, mcp={"tools": ["read"]})},
                     "inference": {"providers": {"local": {
                         "api": "openai", "url": f"{models.url}/v1", "models": ["*"]}}}},
                    prefix=capped(256), limits={"connections": 8})

    def status(url, fields=(), body=b""):
        head = [f"POST {url} HTTP/1.1", f"Host: {url.split('/')[2]}", "Transfer-Encoding: chunked",
                "Content-Type: application/json", *fields, "", f"{len(body):x}", ""]
        with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as client:
            with suppress(ConnectionError):
                client.sendall("\r\n".join(head).encode() + body + b"\r\n0\r\n\r\n" * bool(body))
            return int(client.recv(12)[9:])

    def padded(size):
        return json.dumps({"model": "m", "method": "ping", "pad": "x" * size}).encode()

    call, chat = f"{plain.url}/", f"{models.url}/v1/chat/completions"
    assert status(call, body=padded(1)) == status(chat, body=padded(1)) == 200
    roles = gateway.roles("edge") + gateway.roles("egress")
    assert status(call + "x" * 70000) == 414
    assert status(call, ["X-Long: " + "x" * 70000]) == 431
    assert status(call, [f"X-{n}: " + "x" * 60000 for n in range(3)]) == 431
    assert status(call, [f"X-{n}: x" for n in range(1001)]) == 431
    assert status(call, body=padded(17 * MIB)) == 413
    assert status(chat, body=padded(65 * MIB)) == 413
    assert status(chat, body=b'{"model":"m","x":' + b"[" * 300 + b"]" * 300 + b"}") in (400, 413)
    with ExitStack() as crowd:
        for _ in range(8):
            crowd.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
        assert status(call, body=padded(1)) == 503
    assert gateway.roles("edge") + gateway.roles("egress") == roles
    assert len(plain.requests) == len(models.requests) == 1
    check_log(postern, plain)


def test_the_clock_may_jump_either_way(serve, postern, policy, origin):
    shift, etc = postern.folder / "shift", postern.folder / "etc"
    shift.write_bytes(bytes(8))
    etc.mkdir()
    (etc / "ld.so.preload").write_text(f"{etc}/clock.so\n")
    subprocess.run([need("gcc"), "-shared", "-fPIC", f'-DSHIFT_FILE="{shift}"', "-o",
                    etc / "clock.so", ROOT / "tests/programs/shifted_clock.c"], check=True)
    postern.env["ASAN_OPTIONS"] = postern.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    gateway = serve(policy, prefix=in_own_mounts(
        f"mount -t overlay clock -o lowerdir={etc}:/etc /etc"))
    stream = open_stream(gateway, origin, "/endless")
    for days in (3, -3, 0):
        with shift.open("r+b") as file:
            file.write(struct.pack("=q", days * 86400))
        # The client keeps the true time, so a leaf of the shifted one would be no good to it.
        assert gateway.curl("-kf", f"{origin.url}/shifted/{days}").returncode == 0
        assert len(stream.read(4 * MIB)) == 4 * MIB
    await_service(gateway, origin)
    stream.connection.close()
    gateway.stop()
    assert len({record["time"][:10] for record in postern.records("request")}) >= 3
    check_log(postern, origin)


def test_fifty_first_runs_share_one_state_folder(postern, policy, origin):
    flags = postern.run_flags(policy)

    def run(number):
        return postern("run", *flags, "--", "sh", "-c",
                       f"curl -fsS {origin.url}/run/{number} >/dev/null && echo $API_KEY"
                       " && head -n 3 $SSL_CERT_FILE", timeout=170).stdout

    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(run, range(50)))) == 1, "one CA and one placeholder for all"
    assert len(postern.records("stop")) == len(origin.requests) == 50
    check_log(postern, origin)
