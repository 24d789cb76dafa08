"""A real llama-server on loopback, for the tests that put splitsecond in front of one."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import pytest

from harness.client import get
from harness.server import free_port, wait_for

LLAMA_SERVER = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")


@contextmanager
def llama_server(model, *flags):
    """Yield the server's URL, or skip the test if there is no such program."""
    if not LLAMA_SERVER:
        pytest.skip("llama-server is not installed")
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_healthy():
        with suppress(httpx2.TransportError):
            return get(f"{url}/health").is_success

    command = [LLAMA_SERVER, "-m", model, "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_healthy)
            yield url
        finally:
            server.kill()
