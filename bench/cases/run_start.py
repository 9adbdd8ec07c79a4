"""How long `postern run -- true` takes, beside Node's start and bubblewrap's."""
import statistics
import subprocess
import time
from typing import Any, Callable, Sequence

from harness.needs import need
from rig import Rig, alternate

REPEATS = 10


def timer(rig: Rig, argv: Sequence[Any]) -> Callable[[], float]:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True,
                       **rig.postern.options())
        return (time.perf_counter() - started) * 1000
    return lambda: statistics.median(once() for _ in range(REPEATS))


def run(rig: Rig) -> None:
    # A checkout has files to protect, and the first run makes the keys.
    subprocess.run([need("git"), "init", "-q", rig.postern.work], check=True)
    rig.postern("run", "--", "true")
    times = alternate({
        "postern": timer(rig, [rig.postern.executable, "run", "--", "true"]),
        "node": timer(rig, [need("node"), "-e", "0"]),
        "bubblewrap": timer(rig, [need("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc",
                                  "/proc", "--dev", "/dev", "true"])})
    for peer, bound in (("node", 2.0), ("bubblewrap", None)):
        pair = {name: times[name] for name in ("postern", peer)}
        rig.compare(f"run -- true, beside {peer}", pair, "ms", at_most=bound)
