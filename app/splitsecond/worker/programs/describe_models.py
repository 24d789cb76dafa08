"""The child process that describes model files, with one report for each."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, TemplateError

from splitsecond.child.parent import attached_to_parent
from splitsecond.child.wire import Described, read_argument
from splitsecond.errors import PlainError
from splitsecond.worker.llama.header import read_header
from splitsecond.worker.llama.model import quant_name
from splitsecond.worker.loading.inspection import template_of

_REASONING = re.compile(r"</?think>|\[THINK]|enable_thinking|reasoning_effort")


def describe(path: Path) -> Described:
    described = Described(path.stem)
    try:
        header = read_header(path)
        file_type = header.numbers.get("general.file_type")
        described = Described(
            header.texts.get("general.name") or path.stem,
            quant_name(file_type[0]) if file_type else None,
            header.number(".context_length") or None,
        )
        template = template_of(header, path)
    except PlainError as error:
        return replace(described, problem=str(error).replace(str(path), "It"))
    reasons = bool(_REASONING.search(template))
    return replace(described, has_tool_format=_reads_tools(template), reasons=reasons)


def _reads_tools(template: str) -> bool:
    """Return whether the template uses `tools` as a variable, without running any of it."""
    with suppress(TemplateError):
        return any(token[1:] == ("name", "tools") for token in Environment().lex(template))
    return False


if __name__ == "__main__":
    with attached_to_parent() as report:
        for path in read_argument(list[Path]):
            report(describe(path))
