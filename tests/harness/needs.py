"""What a test needs of the machine. A lack skips the test for a user and fails it in CI."""
import importlib
import os
import shutil
from pathlib import Path
from types import ModuleType
from typing import NoReturn
from unittest import SkipTest

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def lacking(what: str) -> NoReturn:
    if os.environ.get("CI"):
        raise AssertionError(f"CI must have {what}")
    raise SkipTest(f"needs {what}")


def need(program: str) -> str:
    """The program's path, preferring the system's own."""
    return shutil.which(program, path=SYSTEM_PATH) or shutil.which(program) or lacking(program)


def need_root() -> None:
    if os.geteuid() != 0:
        lacking("root")


def need_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        lacking(f"the Python module {name}")


def public_data(name: str) -> Path:
    """A folder of third-party test data beside the checkout. The suite stands without it."""
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        raise SkipTest(f"the public data set {name} is not beside the checkout")
    return folder
