import os
import subprocess

import pytest


@pytest.fixture
def small_disk(tmp_path):
    """Mount a real file system of 48 MB, which a test can fill."""
    command = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", tmp_path]
    if not hasattr(os, "geteuid") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)
