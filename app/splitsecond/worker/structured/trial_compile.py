"""Trying a large or intricate grammar in a process of its own, before the worker compiles it.

llguidance's limits leave out work that grows with the square of a grammar's size, or faster. It
cannot be interrupted, and ends the process when memory or its stack runs out.
"""

import pickle
import re
import subprocess
import sys
from contextlib import AbstractContextManager

import psutil
from llguidance import LLTokenizer

from splitsecond.child.allowance import allowing
from splitsecond.errors import PlainError
from splitsecond.protocol.sampling_params import TOO_COSTLY
from splitsecond.worker.structured.grammars import Grammar, compiled, refusal

MAX_UNTRIED = 4096  # bytes: starting a process would take longer than most of these do
MAX_SECONDS = 2.0  # of processor time, so that a busy machine refuses no more than an idle one
MAX_BYTES = 2**30
# With these, a short grammar can take minutes too. The last is a regex that ignores case.
_INTRICATE = re.compile(r'"(\$ref|allOf|patternProperties)":|\(\?[a-zA-Z]*i')


def source_of(pickled: bytes) -> str:
    """Of a `Grammar`. Raises `PlainError`."""
    grammar: Grammar = pickle.loads(pickled)
    if len(pickled) <= MAX_UNTRIED and not _INTRICATE.search(source := grammar.source()):
        return source
    command = [sys.executable, "-P", "-m", __name__, str(MAX_SECONDS)]
    child = subprocess.run(command, input=pickled, capture_output=True, check=False)
    if child.returncode:
        raise PlainError(f"{grammar.label} cannot be enforced: {TOO_COSTLY}")
    outcome: str | Exception = pickle.loads(child.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def limited(seconds: float) -> AbstractContextManager[None]:
    return allowing(seconds, psutil.Process().memory_info().vms + MAX_BYTES)


def tried(grammar: Grammar) -> str | Exception:
    try:
        native = compiled(source := grammar.source(), LLTokenizer("byte"))
        return refusal(grammar, native) if native.is_error() else source
    except (PlainError, RecursionError) as error:
        return error


if __name__ == "__main__":
    with limited(float(sys.argv[1])):
        sys.stdout.buffer.write(pickle.dumps(tried(pickle.load(sys.stdin.buffer))))
