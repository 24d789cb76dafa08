"""A chat template that runs in `renderer.py`, where it cannot hang the worker."""

import marshal
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from splitsecond.errors import PlainError

TIMEOUT_S = 2.0
_UNSHARED = 2  # marshal's last version to repeat a repeated text, so that size means length

Objects = Sequence[Mapping[str, object]]


class RunawayError(PlainError):
    pass


class Renderer:
    """A thread that finds its child busy gets another, so that no prompt waits for a huge one."""

    def __init__(self, timeout_s: float = TIMEOUT_S) -> None:
        self._timeout_s = timeout_s
        self._idle = [_Child(timeout_s)]

    def ask(self, *question: Any) -> str:
        try:
            child = self._idle.pop()
        except IndexError:
            child = _Child(self._timeout_s)
        try:
            return child.ask(question)
        finally:
            self._idle.append(child)


class _Child:
    """It ends when its input does, and so with its parent."""

    def __init__(self, timeout_s: float) -> None:
        self._command = [
            sys.executable,
            "-P",
            "-m",
            "splitsecond.worker.programs.render_template",
            str(timeout_s),
        ]
        self._start()

    def ask(self, question: Any) -> str:
        if self._process.poll() is not None:
            self._restart()
        assert self._process.stdin
        assert self._process.stdout
        try:
            marshal.dump(marshal.dumps(question, _UNSHARED), self._process.stdin)
            self._process.stdin.flush()
            prompt, refusal = marshal.load(self._process.stdout)
        except (EOFError, OSError) as error:
            self._restart()
            raise RunawayError(
                "The model's chat template was stopped: it took too much time or memory."
            ) from error
        if refusal:
            raise PlainError(refusal)
        return str(prompt)

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._end = weakref.finalize(self, _end, self._process)

    def _restart(self) -> None:
        self._end()
        self._start()


@dataclass(frozen=True)
class ConfinedTemplate:
    renderer: Renderer
    source: str
    bos_text: str
    eos_text: str

    def render(self, turns: Objects, tools: Objects | None = None) -> str:
        return self.renderer.ask(self.source, self.bos_text, self.eos_text, turns, tools)


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # leaving it closes the pipes, and waits
        process.kill()
