"""The worker's child, which compiles and runs its chat template.

Jinja's sandbox bounds neither time nor memory, and nothing can interrupt `9 ** 9 ** 9` from within.
So the system ends this process when a template overdraws either.
"""

import marshal
import sys
from contextlib import suppress
from functools import lru_cache

from splitsecond.child.allowance import allowing
from splitsecond.errors import PlainError
from splitsecond.worker.prompt.chat_template import ChatTemplate

# Each allowance grows with the chat, so that a long one is not blamed on the template.
SECONDS_PER_BYTE = 1e-6
MIN_MEMORY, MEMORY_PER_BYTE = 2**29, 64
MIN_CHARACTERS, CHARACTERS_PER_BYTE = 2**16, 16

_compiled = lru_cache(1)(ChatTemplate)


def answer_one(least_seconds: float) -> None:
    """With the prompt and None, or None and why there is none."""
    asked = marshal.load(sys.stdin.buffer)
    source, bos_text, eos_text, turns, tools = marshal.loads(asked)
    size = len(asked)
    answer: tuple[str | None, str | None]
    try:
        with allowing(least_seconds + SECONDS_PER_BYTE * size, MIN_MEMORY + MEMORY_PER_BYTE * size):
            answer = _compiled(source, bos_text, eos_text).render(turns, tools), None
    except PlainError as error:
        answer = None, str(error)
    if len(answer[0] or "") > MIN_CHARACTERS + CHARACTERS_PER_BYTE * size:
        raise MemoryError
    marshal.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, MemoryError):
        while True:
            answer_one(float(sys.argv[1]))
