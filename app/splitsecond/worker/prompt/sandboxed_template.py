"""A chat template that is rendered in the sandbox, where it cannot hang the worker."""

import marshal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from splitsecond.child.sandbox import Sandbox, SandboxError, SandboxLimits
from splitsecond.errors import PlainError

# Both limits grow with the chat, so that a long chat is not blamed on the template.
MIN_CPU_S = 2.0
CPU_S_PER_BYTE = 1e-6
MIN_MEMORY_MB = 512
MEMORY_PER_BYTE = 64
# Later versions write a repeated string only once, so size would understate the chat's length.
_MARSHAL_VERSION = 2

Objects = Sequence[Mapping[str, object]]


class TemplateLimitError(PlainError):
    """The template exceeded a limit of the sandbox."""


class TemplateRenderer:
    """The children that render templates, which are kept alive between prompts.

    A thread that finds every child busy starts another, so that no prompt waits for a huge one.
    """

    def __init__(self, min_cpu_s: float = MIN_CPU_S) -> None:
        self._min_cpu_s = min_cpu_s
        self._idle = [_start_sandbox()]

    def render(self, request: bytes) -> str:
        limits = SandboxLimits(
            cpu_s=self._min_cpu_s + CPU_S_PER_BYTE * len(request),
            memory_mb=MIN_MEMORY_MB + MEMORY_PER_BYTE * len(request) // 2**20,
        )
        sandbox = self._take_sandbox()
        try:
            return str(sandbox.call(limits, request))
        except SandboxError as error:
            sandbox = _start_sandbox()
            raise TemplateLimitError(
                "The model's chat template was stopped: it took too much time or memory."
            ) from error
        finally:
            self._idle.append(sandbox)

    def _take_sandbox(self) -> Sandbox:
        with suppress(IndexError):
            sandbox = self._idle.pop()
            if sandbox.is_alive:
                return sandbox
        return _start_sandbox()


@dataclass(frozen=True)
class SandboxedTemplate:
    renderer: TemplateRenderer
    source: str
    bos_text: str
    eos_text: str

    def render(self, turns: Objects, tools: Objects | None, variables: Mapping[str, object]) -> str:
        request: Any = (self.source, self.bos_text, self.eos_text, turns, tools, dict(variables))
        return self.renderer.render(marshal.dumps(request, _MARSHAL_VERSION))


def _start_sandbox() -> Sandbox:
    return Sandbox("splitsecond.worker.programs.render_template", stderr=None)
