"""Whether scrubbing and injection cost more with more secrets."""
import subprocess
from functools import partial

from harness.postern import EXECUTABLE
from rig import BRIEF_ROUNDS, ON_PROXY_CORE, Rig, alternate


def nanoseconds(secrets: int, line: int) -> float:
    tool = EXECUTABLE.parent / "bench-scrub"
    printed = subprocess.check_output([*ON_PROXY_CORE, str(tool), str(secrets)])
    return float(printed.split()[line])


def run(rig: Rig) -> None:
    for line, measure in enumerate(["scrubbing 1 KiB", "injecting into a request"]):
        results = alternate({f"with {count}": partial(nanoseconds, count, line)
                             for count in (10, 1)}, BRIEF_ROUNDS)
        rig.compare(f"CPU for {measure}, with 10 secrets", results, "ns", at_most=1.25)
