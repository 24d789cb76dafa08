"""A trial compilation of a large or intricate grammar in the sandbox, before the worker's own.

llguidance's limits leave out work that grows with the square of a grammar's size, or faster. It
cannot be interrupted, and ends the process when memory or its stack runs out.
"""

import pickle
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import cast

from llguidance import LLTokenizer

from splitsecond.child.sandbox import GRAMMAR_LIMITS, Sandbox, SandboxError
from splitsecond.child.sandboxed import serve
from splitsecond.errors import PlainError
from splitsecond.protocol.sampling_params import TOO_COSTLY
from splitsecond.worker.structured.grammars import (
    TOO_DEEP,
    AnswerGrammar,
    CallGrammar,
    Grammar,
    compiled,
    refusal,
)
from splitsecond.worker.structured.relaxation import ANY_ARGUMENTS, outline
from splitsecond.worker.structured.schemas import Schema

MAX_COSTLY_TOOLS = 3  # Finding each one takes the whole time limit.
MAX_UNTRIED_CHARACTERS = 4096  # Starting a process takes longer than compiling most such grammars.
# With these, a short grammar can take minutes too. The last is a regex that ignores case.
_INTRICATE = re.compile(r'"(\$ref|allOf|patternProperties)":|\(\?[a-zA-Z]*i')

Source = tuple[str, dict[str, Schema]]  # The text comes with each tool's schema, as it is enforced.


def source_of(grammar: Grammar) -> Source:
    """Return a grammar's source. Raise `PlainError` if the grammar fails its trial."""
    grammar.check_size()
    if len(grammar.text) <= MAX_UNTRIED_CHARACTERS and not _INTRICATE.search(grammar.text):
        source = grammar.source()
        if not _INTRICATE.search(source):
            return source, grammar.arguments
    for attempt in _attempts(grammar):
        with suppress(SandboxError), closing(Sandbox(__name__)) as sandbox:
            return _tried(attempt, sandbox)
    raise PlainError(f"{grammar.label} cannot be enforced: {TOO_COSTLY}")


def _attempts(grammar: Grammar) -> Iterator[Grammar]:
    """Yield the grammar, and then ever cheaper ones, if it has tools that are not strict."""
    yield grammar
    if isinstance(grammar, AnswerGrammar):
        return
    tools = list(grammar.tools)
    loose = [index for index, tool in enumerate(tools) if not tool.is_strict]
    costly = list(islice(_costly(grammar, loose), MAX_COSTLY_TOOLS))
    steps = [(costly, outline), (loose, outline), (loose, lambda _schema: ANY_ARGUMENTS)]
    for indexes, simplify in steps:
        before = list(tools)
        for index in indexes:
            tools[index] = replace(tools[index], parameters=simplify(tools[index].parameters))
        if tools != before:
            yield replace(grammar, tools=tuple(tools))


def _costly(grammar: CallGrammar, indexes: list[int]) -> Iterator[int]:
    """Yield the indexes of the tools that fail a trial by themselves."""
    untried = deque(indexes)
    while untried:
        with closing(Sandbox(__name__)) as sandbox:
            try:
                while untried:
                    _tried(replace(grammar, tools=[grammar.tools[untried[0]]]), sandbox)
                    untried.popleft()
            except SandboxError:
                yield untried.popleft()


def _tried(grammar: Grammar, sandbox: Sandbox) -> Source:
    limits = replace(GRAMMAR_LIMITS, cpu_s=GRAMMAR_LIMITS.cpu_s * grammar.scale)
    return cast(Source, sandbox.call(limits, pickle.dumps(grammar)))


def compile_over_bytes(grammar: Grammar) -> Source:
    """Compile a grammar without a model's vocabulary, and return its source."""
    try:
        source = grammar.source()
        matcher = compiled(source, LLTokenizer("byte"), grammar.scale)
        if matcher.is_error():
            raise refusal(grammar, matcher)
    except RecursionError as error:
        raise PlainError(TOO_DEEP) from error
    return source, grammar.arguments


if __name__ == "__main__":
    serve(lambda pickled: compile_over_bytes(pickle.loads(pickled)))
