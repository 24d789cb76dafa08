"""The sandboxed program that checks whether a chat's settings can be enforced, with no model."""

from pydantic import TypeAdapter

from splitsecond.child.sandboxed import serve
from splitsecond.child.wire import GrammarCheck, decoder
from splitsecond.errors import PlainError
from splitsecond.worker.formats.call_format import HERMES
from splitsecond.worker.structured.grammars import TOO_DEEP, AnswerGrammar, CallGrammar, Grammar
from splitsecond.worker.structured.schema_errors import fault_in
from splitsecond.worker.structured.schemas import parsed
from splitsecond.worker.structured.trial_compile import compile_over_bytes

_decode_check = decoder(TypeAdapter(GrammarCheck))


def require_enforceable(request: bytes) -> None:
    try:
        _check(_decode_check(request))
    except RecursionError as error:
        raise PlainError(TOO_DEEP) from error


def _check(check: GrammarCheck) -> None:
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
    if constraint:  # A chat's tools are not strict, so only their size can refuse them.
        compile_over_bytes(grammar)


if __name__ == "__main__":
    serve(require_enforceable)
