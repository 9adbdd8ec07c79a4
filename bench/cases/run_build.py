"""A build of many short processes, in a sandbox with a deny list and outside."""
import subprocess
import time
from typing import Any, Sequence

from harness.needs import need
from rig import Rig, alternate

SOURCES = 100
MAKEFILE = """
program: $(patsubst %.c,%.o,$(wildcard *.c))
\tcc -o $@ $^
%.o: %.c
\tsed s/VALUE/1/ $< | cc -x c -c -o $@ - && test -s $@ && touch $@
"""


def run(rig: Rig) -> None:
    work = rig.postern.work
    (work / "Makefile").write_text(MAKEFILE)
    (work / "main.c").write_text("int main(void) { return 0; }\n")
    for number in range(SOURCES):
        (work / f"part{number}.c").write_text(f"int part{number}(void) {{ return VALUE; }}\n")
    policy = rig.postern.write("deny.yaml", {"process": {"deny": ["az", "terraform", "kubectl"]}})
    build = [need("make"), "--silent", "--always-make", "-j2"]

    def seconds(argv: Sequence[Any]) -> float:
        started = time.perf_counter()
        subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True,
                       **rig.postern.options())
        return time.perf_counter() - started

    inside = [rig.postern.executable, "run", "-p", policy, "--", *build]
    rig.compare("a fork-heavy build with a deny list",
                alternate({"postern": lambda: seconds(inside), "outside": lambda: seconds(build)}),
                "s", at_most=1.15)
