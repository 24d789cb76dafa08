"""The sandboxed program that compiles and renders a chat template.

Jinja's own sandbox bounds neither time nor memory, and nothing can interrupt `9 ** 9 ** 9`.
"""

import marshal
from functools import lru_cache

from splitsecond.child.sandboxed import serve
from splitsecond.worker.prompt.chat_template import ChatTemplate

# The limit on a prompt's length grows with the chat.
MIN_CHARACTERS = 2**16
CHARACTERS_PER_BYTE = 16

_compile = lru_cache(1)(ChatTemplate)


def render(request: bytes) -> str:
    source, bos_text, eos_text, turns, tools, variables = marshal.loads(request)
    prompt = _compile(source, bos_text, eos_text).render(turns, tools, variables)
    if len(prompt) > MIN_CHARACTERS + CHARACTERS_PER_BYTE * len(request):
        raise MemoryError
    return prompt


if __name__ == "__main__":
    serve(render)
