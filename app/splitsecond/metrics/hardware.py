"""The machine that figures were measured on."""

import platform
import re
from pathlib import Path

import psutil

from splitsecond.protocol.model import Hardware


def this_machine() -> Hardware:
    return Hardware(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu_name(),
        cores=psutil.cpu_count(logical=False),
        memory_bytes=psutil.virtual_memory().total,
    )


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")  # On most of Linux, platform.processor() is empty.
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor() or platform.machine()
