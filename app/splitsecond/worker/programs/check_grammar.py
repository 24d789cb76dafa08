"""A program that says why a chat's settings cannot be enforced. It needs no model.

It reads a `GrammarCheck` on stdin, and writes the reason, or nothing.
"""

import sys

from pydantic import TypeAdapter

from splitsecond.child.wire import Decoder, GrammarCheck
from splitsecond.errors import PlainError
from splitsecond.worker.output.tool_call_formats import HERMES
from splitsecond.worker.structured.grammars import TOO_DEEP, AnswerGrammar, CallGrammar, Grammar
from splitsecond.worker.structured.schema_errors import fault_in
from splitsecond.worker.structured.schemas import parsed
from splitsecond.worker.structured.trial_compile import MAX_SECONDS, limited, tried


def require_enforceable(check: GrammarCheck) -> None:
    """Raises `PlainError` or `RecursionError`."""
    constraint = check.constraint
    if constraint and constraint.kind == "json_schema" and check.is_lenient:
        schema = parsed(constraint.source) | {"x-guidance": {"lenient": True}}
        if fault := fault_in(schema, "The schema"):
            raise PlainError(fault)
        return
    grammar: Grammar = (
        AnswerGrammar(constraint) if constraint else CallGrammar(check.tools, HERMES, False)
    )
    grammar.check_size()
    if isinstance(outcome := tried(grammar), Exception):
        raise outcome


if __name__ == "__main__":
    asked = Decoder(TypeAdapter(GrammarCheck))(sys.stdin.buffer.read())
    try:
        with limited(MAX_SECONDS):
            require_enforceable(asked)
    except PlainError as error:
        sys.stdout.buffer.write(str(error).encode())
    except RecursionError:
        sys.stdout.buffer.write(TOO_DEEP.encode())
