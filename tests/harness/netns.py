"""Network namespaces that a test makes: a near side and a far side, joined to nothing else."""
import ctypes
import json
import re
import secrets
import selectors
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence, TypeVar

from harness import ways_out
from harness.needs import SYSTEM_PATH, need, need_root
from harness.processes import Processes, process_name, wait_until

T = TypeVar("T")
PYTHON = "/usr/bin/python3"
ALL_WAYS = [*ways_out.WAYS, *ways_out.RAW_WAYS]


def as_user(uid: int = 0, capabilities: Sequence[str] = ()) -> list[str]:
    """A prefix for a command: this user, with these capabilities alone."""
    kept = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return [need("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            f"--bounding-set={kept}", f"--inh-caps={kept}", f"--ambient-caps={kept}"]


class Namespace:
    """It lasts as long as `holder`, a process that has no capabilities."""

    def __init__(self, processes: Processes, uid: int = 1500) -> None:
        need_root()
        self.processes = processes
        self.holder = processes.start([need("unshare"), "--net", *as_user(uid), "sleep", "600"])
        wait_until(lambda: process_name(self.holder.pid) == "sleep", "a namespace")
        self.path = f"/proc/{self.holder.pid}/ns/net"
        self.prefix = [need("nsenter"), f"--net={self.path}"]

    def run(self, *argv: Any, expect: Any = 0, **options: Any) -> str:
        settings: dict[str, Any] = {"env": {"PATH": SYSTEM_PATH}, "cwd": "/", **options}
        result = subprocess.run([*self.prefix, *map(str, argv)], capture_output=True, text=True,
                                timeout=120, **settings)
        assert expect in (None, result.returncode), result.stdout + result.stderr
        return result.stdout

    def ip(self, *commands: str) -> None:
        self.run(need("ip"), "-batch", "-", input="\n".join(commands))

    def rules(self) -> str:
        return self.run(need("nft"), "list", "ruleset")

    def call(self, function: Callable[[], T]) -> T:
        """On a thread that has entered the namespace. A socket that it makes stays there."""
        def inside() -> T:
            with open(self.path) as handle:
                assert ctypes.CDLL(None).setns(handle.fileno(), 0) == 0
            return function()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inside).result()

    def start(self, *argv: Any) -> "subprocess.Popen[bytes]":
        """Returns once `argv`, which must end by running sleep, has done so."""
        process = self.processes.start([*self.prefix, *argv, "sleep", "600"])
        wait_until(lambda: process_name(process.pid) == "sleep", "the workload")
        return process


class FarSide:
    """Sees each frame that arrives, and answers TCP and DNS so that a control can succeed."""

    def __init__(self, processes: Processes, folder: Path) -> None:
        self.namespace = Namespace(processes)
        self.script = shutil.copy(ways_out.__file__, folder)
        self.frames = b""
        self.selector = selectors.DefaultSelector()
        self.is_closed = False
        self.sniffer = self.namespace.call(self._listen)
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def join(self, near: Namespace) -> None:
        self.namespace.ip(f"link add far type veth peer name near netns {near.holder.pid}",
                          f"address add {ways_out.FAR}/24 dev far",
                          f"address add {ways_out.FAR6}/64 dev far nodad", "link set far up")
        near.ip("link set lo up", "address add 192.0.2.2/24 broadcast + dev near",
                "address add 2001:db8::2/64 dev near nodad", "link set near up",
                f"route add default via {ways_out.FAR}")
        near.call(lambda: Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 65535"))

    def attempt(self, run: Callable[[list[str]], str],
                ways: Iterable[str]) -> tuple[dict[str, str], set[str]]:
        """`run` runs a command and gives its output. Returns how each way went, and which came."""
        token = secrets.token_hex(6)
        outcomes = json.loads(run([PYTHON, "-S", str(self.script), token, *ways]))
        sent = {way for way, outcome in outcomes.items() if outcome == "sent"}
        with suppress(AssertionError):
            wait_until(lambda: self.arrived(token) >= sent, seconds=10)
        return outcomes, self.arrived(token)

    def assert_open(self, run: Callable[[list[str]], str], ways: Iterable[str]) -> None:
        outcomes, arrived = self.attempt(run, ways)
        assert arrived == set(outcomes), outcomes

    def assert_shut(self, run: Callable[[list[str]], str], ways: Iterable[str]) -> None:
        """Nothing arrives, and each way fails at once."""
        outcomes, arrived = self.attempt(run, ways)
        assert not arrived and not {"sent", "timed out"} & set(outcomes.values()), outcomes

    def arrived(self, token: str) -> set[str]:
        with suppress(BlockingIOError):
            while True:
                self.frames += self.sniffer.recv(2048)
        return set(re.findall(token + r"-(\w+)-", self.frames.decode("latin-1")))

    def close(self) -> None:
        self.is_closed = True
        self.thread.join()
        for key in list(self.selector.get_map().values()):
            key.data[0].close()
        self.sniffer.close()

    def _watch(self, each: socket.socket, handler: Callable[[socket.socket], None]) -> None:
        self.selector.register(each, selectors.EVENT_READ, (each, handler))

    def _listen(self) -> socket.socket:
        for port in (ways_out.PORT, 53):
            self._watch(socket.create_server(("", port), family=socket.AF_INET6,
                                             dualstack_ipv6=True), self._accept)
        names = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        names.bind(("", 53))
        self._watch(names, self._answer_name)
        sniffer = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        sniffer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        sniffer.setblocking(False)
        return sniffer

    def _accept(self, listener: socket.socket) -> None:
        self._watch(listener.accept()[0], self._answer)

    def _answer(self, connection: socket.socket) -> None:
        with suppress(OSError):
            if connection.recv(512):
                return connection.sendall(b"far")
        self.selector.unregister(connection)
        connection.close()

    def _answer_name(self, names: socket.socket) -> None:
        names.sendto(b"far", names.recvfrom(512)[1])

    def _serve(self) -> None:
        while not self.is_closed:
            for key, _ in self.selector.select(0.05):
                key.data[1](key.data[0])
