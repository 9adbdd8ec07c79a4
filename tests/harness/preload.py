"""Puts a library of tests/programs into a command's every process. Roles do not inherit LD_PRELOAD,
so it is named in /etc/ld.so.preload, within a mount namespace of the command's own."""
import subprocess
from pathlib import Path

from harness.needs import ROOT, need, need_root


def in_own_mounts(script: str) -> list[str]:
    """A prefix for a command, which runs after `script`."""
    need_root()
    return [need("unshare"), "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


def preloading(name: str, folder: Path, **files: Path) -> list[str]:
    """A prefix for a command. Each of `files` defines a macro as that path."""
    etc = folder / "etc"
    etc.mkdir()
    (etc / "ld.so.preload").write_text(f"{etc}/{name}.so\n")
    macros = [f'-D{macro}="{path}"' for macro, path in files.items()]
    subprocess.run([need("gcc"), "-shared", "-fPIC", *macros, "-o", etc / f"{name}.so",
                    ROOT / f"tests/programs/{name}.c"], check=True)
    return in_own_mounts(f"mount -t overlay {name} -o lowerdir={etc}:/etc /etc")
