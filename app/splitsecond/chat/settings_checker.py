"""The check, when a chat's settings are saved, that they would not refuse every message.

A child compiles them over plain bytes, so the answer is the same while the model is loading, busy,
unloaded or on another server.
"""

import asyncio
from collections.abc import Mapping

from splitsecond.child.sandbox import GRAMMAR_LIMITS, SandboxError, call_in_sandbox
from splitsecond.child.wire import GrammarCheck, encode
from splitsecond.errors import FieldError, PlainError
from splitsecond.protocol.engine import Engine
from splitsecond.protocol.model import RemoteModel, why_not_enforced
from splitsecond.protocol.sampling_params import TOO_COSTLY
from splitsecond.protocol.status import Ready
from splitsecond.store.records import ChatSettings
from splitsecond.tools.registered_tool import RegisteredTool

TIMEOUT_S = 8  # This includes the wait for a turn. The limit on processor time is far lower.

_PROGRAM = "splitsecond.worker.programs.check_grammar"
_CONSTRAINT = "options.constraint"


class SettingsChecker:
    async def check(
        self, settings: ChatSettings, tools: Mapping[str, RegisteredTool], engine: Engine
    ) -> None:
        """Raise `FieldError` if the settings cannot be enforced."""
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
            await self._compile(GrammarCheck(constraint, is_lenient=is_other_software), _CONSTRAINT)
        chosen = [tool for name, tool in tools.items() if name in settings.tools]
        if any(tool.server for tool in chosen) and not is_other_software:
            definitions = tuple(registered.tool for registered in chosen)
            await self._compile(GrammarCheck(tools=definitions), "tools")

    async def _compile(self, check: GrammarCheck, field: str) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await call_in_sandbox(_PROGRAM, GRAMMAR_LIMITS, encode(check))
        except (TimeoutError, OSError):
            return  # The machine is overloaded. The engine checks again with each message.
        except SandboxError as error:
            raise FieldError(field, f"This cannot be enforced: {TOO_COSTLY}") from error
        except PlainError as error:
            raise FieldError(field, str(error)) from error
