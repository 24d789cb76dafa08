"""A trial compilation of a large or intricate grammar in the sandbox, before the worker's own.

llguidance's limits leave out work that grows with the square of a grammar's size, or faster. It
cannot be interrupted, and ends the process when memory or its stack runs out.
"""

import pickle
import re
from contextlib import closing

from llguidance import LLTokenizer

from splitsecond.child.sandbox import GRAMMAR_LIMITS, Sandbox, SandboxError
from splitsecond.child.sandboxed import serve
from splitsecond.errors import PlainError
from splitsecond.protocol.sampling_params import TOO_COSTLY
from splitsecond.worker.structured.grammars import TOO_DEEP, Grammar, compiled, refusal

MAX_UNTRIED_BYTES = 4096  # Starting a process takes longer than compiling most such grammars.
# With these, a short grammar can take minutes too. The last is a regex that ignores case.
_INTRICATE = re.compile(r'"(\$ref|allOf|patternProperties)":|\(\?[a-zA-Z]*i')


def source_of(pickled: bytes) -> str:
    """Return a pickled grammar's source. Raise `PlainError` if the grammar fails its trial."""
    grammar: Grammar = pickle.loads(pickled)
    if len(pickled) <= MAX_UNTRIED_BYTES:
        source = grammar.source()
        if not _INTRICATE.search(source):
            return source
    try:
        with closing(Sandbox(__name__)) as sandbox:
            return str(sandbox.call(GRAMMAR_LIMITS, pickled))
    except SandboxError as error:
        raise PlainError(f"{grammar.label} cannot be enforced: {TOO_COSTLY}") from error


def compile_over_bytes(grammar: Grammar) -> str:
    """Compile a grammar without a model's vocabulary, and return its source."""
    try:
        source = grammar.source()
        matcher = compiled(source, LLTokenizer("byte"))
        if matcher.is_error():
            raise refusal(grammar, matcher)
    except RecursionError as error:
        raise PlainError(TOO_DEEP) from error
    return source


if __name__ == "__main__":
    serve(lambda pickled: compile_over_bytes(pickle.loads(pickled)))
