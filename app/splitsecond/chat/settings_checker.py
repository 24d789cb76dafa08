"""Finding out, as a chat's settings are saved, whether they would refuse every message.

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

MAX_WAIT_S = 8  # for each check, which limits its own time on the processor to far less

_PROGRAM = "splitsecond.worker.programs.check_grammar"
_CONSTRAINT = "options.constraint"


class SettingsChecker:
    async def check(
        self, setup: ChatSettings, offers: Mapping[str, RegisteredTool], engine: Engine
    ) -> None:
        """Raises `FieldError`."""
        if setup.must_call and not setup.tools:
            raise FieldError("must_call", "A reply cannot begin with a call while no tool is on.")
        status = engine.status
        model = status.model if isinstance(status, Ready) else None
        if isinstance(model, RemoteModel):
            is_foreign = model.software != "splitsecond"
        else:
            is_foreign = model is None and engine.cache is None  # a server that has not answered
        if constraint := setup.options.constraint:
            reason = isinstance(model, RemoteModel) and why_not_enforced(constraint, model)
            if reason:
                raise FieldError(_CONSTRAINT, reason)
            await self._compile(GrammarCheck(constraint, is_lenient=is_foreign), _CONSTRAINT)
        chosen = [offer for name, offer in offers.items() if name in setup.tools]
        if any(offer.server for offer in chosen) and not is_foreign:
            await self._compile(GrammarCheck(tools=tuple(offer.tool for offer in chosen)), "tools")

    async def _compile(self, check: GrammarCheck, field: str) -> None:
        try:
            async with asyncio.timeout(MAX_WAIT_S):
                await call_in_sandbox(_PROGRAM, GRAMMAR_LIMITS, encode(check))
        except (TimeoutError, OSError):
            return  # The machine is overloaded. The engine checks again with each message.
        except SandboxError as error:
            raise FieldError(field, f"This cannot be enforced: {TOO_COSTLY}") from error
        except PlainError as error:
            raise FieldError(field, str(error)) from error
