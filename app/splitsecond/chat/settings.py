"""The steps before a chat's settings are saved: merging them, and checking them."""

import asyncio
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TypeVar

from splitsecond.child.sandbox import GRAMMAR_LIMITS, SandboxError, call_in_sandbox
from splitsecond.child.wire import GrammarCheck, encode
from splitsecond.errors import FieldError, PlainError
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.model import RemoteModel, why_not_enforced
from splitsecond.protocol.request import MAX_TOOLS
from splitsecond.protocol.sampling_params import TOO_COSTLY, SamplingParams
from splitsecond.protocol.status import Ready
from splitsecond.store.records import ChatSettings
from splitsecond.tools.registered_tool import RegisteredTool

TIMEOUT_S = 8  # This includes the wait for a free sandbox. The CPU time limit is far lower.

_PROGRAM = "splitsecond.worker.programs.check_grammar"
_CONSTRAINT = "options.constraint"


Record = TypeVar("Record", ChatSettings, SamplingParams)


def merged(before: ChatSettings | None, after: ChatSettings, current: ChatSettings) -> ChatSettings:
    """Apply to `current` only what changed from `before` to `after`, so no page undoes another."""
    if before is None:
        return after
    switched = set(before.tools) ^ set(after.tools)
    kept = [name for name in current.tools if name not in switched]
    added = [name for name in after.tools if name in switched]
    tools = (*kept, *added)
    if len(tools) > MAX_TOOLS:
        raise FieldError("tools", f"At most {MAX_TOOLS} tools may be on, not {len(tools)}.")
    options = _with_changes(before.options, after.options, current.options)
    setup = replace(_with_changes(before, after, current), options=options, tools=tools)
    if setup.must_call and not setup.tools:  # The two changes clash, so the later one stands.
        return replace(setup, must_call=after.must_call, tools=after.tools)
    return setup


def _with_changes(before: Record, after: Record, current: Record) -> Record:
    names = (field.name for field in fields(after))
    changed = (name for name in names if getattr(before, name) != getattr(after, name))
    return replace(current, **{name: getattr(after, name) for name in changed})


async def check_settings(
    settings: ChatSettings, tools: Mapping[str, RegisteredTool], engine: Engine
) -> None:
    """Raise `FieldError` if the settings cannot be enforced, and so would refuse every message.

    A child compiles them over plain bytes, so the answer is the same while the model is loading,
    busy, unloaded or on another server.
    """
    if settings.must_call and not settings.tools:
        raise FieldError("must_call", "A reply cannot begin with a call while no tool is on.")
    status = engine.status
    model = status.model if isinstance(status, Ready) else None
    if isinstance(model, RemoteModel):
        is_other_software = model.software != "splitsecond"
    else:
        # An engine with neither is a remote server that has not answered yet.
        is_other_software = model is None and engine.cache is None
    if constraint := settings.options.constraint:
        reason = isinstance(model, RemoteModel) and why_not_enforced(constraint, model)
        if reason:
            raise FieldError(_CONSTRAINT, reason)
        await _compile(GrammarCheck(constraint, is_lenient=is_other_software), _CONSTRAINT)
    chosen = [tool for name, tool in tools.items() if name in settings.tools]
    if any(tool.server for tool in chosen) and not is_other_software:
        definitions = tuple(registered.tool for registered in chosen)
        await _compile(GrammarCheck(tools=definitions), "tools")


async def _compile(check: GrammarCheck, field: str) -> None:
    try:
        async with asyncio.timeout(TIMEOUT_S):
            await call_in_sandbox(_PROGRAM, GRAMMAR_LIMITS, encode(check))
    except (TimeoutError, OSError):
        return  # The machine is overloaded. The engine checks again with each message.
    except SandboxError as error:
        raise FieldError(field, f"This cannot be enforced: {TOO_COSTLY}") from error
    except PlainError as error:
        raise FieldError(field, str(error)) from error
