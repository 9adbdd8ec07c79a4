"""The Makefile's targets for shipping, run on the executable that is under test."""
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness.needs import ROOT, SYSTEM_PATH, need
from harness.postern import EXECUTABLE, Postern


def shell(*argv: Any, **options: Any) -> str:
    settings: dict[str, Any] = {"env": {**os.environ, "PATH": SYSTEM_PATH, "MAKEFLAGS": ""},
                                "stdin": subprocess.DEVNULL, **options}
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True,
                            **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(build: Path, *arguments: str) -> None:
    """Builds in `build`, from a copy of the executable that make is told not to make again."""
    build.mkdir(exist_ok=True)
    shutil.copy2(EXECUTABLE, build / "postern")
    command = f"{need('make')} -o {build}/postern"
    shell(*command.split(), "-s", "-C", ROOT, f"BUILD={build}", f"MAKE={command}", *arguments)


def assert_demo_passes_for_a_user(postern: Postern, installed: Path) -> None:
    postern.become_unprivileged()
    postern.executable = installed
    assert shell("id", "-u", **postern.options()).strip() != "0"
    assert "is verified" in postern("demo").stdout
