"""A user's way from a git URL to a working postern. It builds everything, so it is slow."""
import os
import shutil

from harness.needs import ROOT, need
from harness.shipping import assert_demo_passes_for_a_user, shell


def test_installed_from_a_clone_that_is_then_removed(postern, folder):
    shell(need("git"), "clone", "--quiet", ROOT.as_uri(), folder / "clone")
    shell("make", "-C", folder / "clone", f"-j{os.cpu_count()}", "install", f"PREFIX={folder}/usr")
    shutil.rmtree(folder / "clone")
    assert_demo_passes_for_a_user(postern, folder / "usr/bin/postern")
