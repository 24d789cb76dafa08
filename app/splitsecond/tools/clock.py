"""The tool that gives the date and time, locally or in a named zone."""

import asyncio
import difflib
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from splitsecond.protocol.request import Tool
from splitsecond.tools.registered_tool import Parameter, RegisteredTool, ToolContext, ToolError

# A small model copies any example that a description gives.
_ZONE = Parameter("zone", "local, or a city or time zone", 40, is_required=False)


async def _current_time(arguments: dict[str, Any], context: ToolContext) -> str:
    typed = _ZONE.read(arguments)
    zone = None if typed.lower() in ("", "local") else await asyncio.to_thread(_zone, typed)
    now = context.now.astimezone(zone)
    offset = f"{now:%z}"
    names = [zone.key if zone else "local time", f"{now:%Z}", f"UTC{offset[:3]}:{offset[3:5]}"]
    return f"{now:%A}, {now.day} {now:%B %Y, %H:%M:%S} ({', '.join(dict.fromkeys(names))})"


def _zone(typed: str) -> ZoneInfo:
    """Find a zone by its name or, as models often give, its city. Open only a listed name."""
    keys = sorted(available_timezones())
    # Etc/GMT+2 is two hours behind, which is not what "GMT+2" means.
    known = {key.rpartition("/")[2].lower(): key for key in keys if not key.startswith("Etc/")}
    known |= {key.lower(): key for key in keys}
    name = typed.lower().replace(" ", "_")
    if name in known:
        return ZoneInfo(known[name])
    close = difflib.get_close_matches(name, known, 1, cutoff=0.85)
    example = known[close[0]] if close else "Asia/Tokyo"
    raise ToolError(f'There is no time zone "{typed}". Give a name such as {example}.')


CLOCK = RegisteredTool(Tool("clock", "Get the current date and time.", _ZONE.schema), _current_time)
