"""A decision among 10,000 host rules beside one among 10."""
import subprocess
from functools import partial

from harness.postern import EXECUTABLE
from rig import BRIEF_ROUNDS, ON_PROXY_CORE, SECONDS, Rig, alternate


def nanoseconds(rules: int) -> float:
    command = [*ON_PROXY_CORE, f"{EXECUTABLE.parent}/bench-decide", str(rules), str(SECONDS / 8)]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def run(rig: Rig) -> None:
    results = alternate({f"{rules:,} rules": partial(nanoseconds, rules) for rules in (10000, 10)},
                        BRIEF_ROUNDS)
    rig.compare("a decision among 10,000 host rules", results, "ns", at_most=2)
