"""A reader as a program: a file on stdin; a line of remark, and then the result, on stdout.

It fails with the reason as its only line, or with none if the file is damaged.
"""

import signal
import sys
from collections.abc import Callable

from splitsecond.errors import PlainError


def decode_stdin(decode: Callable[..., tuple[str, bytes]]) -> None:
    most_s, *arguments = sys.argv[1:]
    signal.alarm(int(most_s))  # this ends native code too, and an orphan
    try:
        remark, result = decode(sys.stdin.buffer.read(), *arguments)
    except PlainError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(1)
    sys.stdout.buffer.write(f"{remark}\n".encode() + result)
