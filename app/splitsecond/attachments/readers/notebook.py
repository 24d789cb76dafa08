"""The reader of Jupyter notebooks, in version 4 of their format."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from splitsecond.attachments.contents import (
    Contents,
    all_counted,
    code_block,
    counted,
    picture_label,
)
from splitsecond.attachments.readers.html import html_as_markdown
from splitsecond.errors import PlainError

_ANSI_CODE = r"\x1b\[[0-?]*[ -/]*[@-~]"
_OVERWRITTEN = r"(?m)^.*\r(?=[^\r\n])|\r"  # A progress bar redraws its line after each return.
_PICTURE_DATA = r"data:image/[\w+.-]+;base64,[\w+/=]+|(?<=\]\()attachment:[^)]+"


def read(data: bytes, max_characters: int) -> Contents:
    try:
        notebook = json.loads(data)
    except json.JSONDecodeError as error:
        raise PlainError(f"is not valid JSON at line {error.lineno:,}. Save it again") from error
    if "worksheets" in notebook:
        raise PlainError("is in a notebook format from before 2015. Save it again in Jupyter")
    metadata = notebook.get("metadata", {})
    language = metadata.get("kernelspec", {}).get("language") or ""
    language = metadata.get("language_info", {}).get("name") or language
    left_out = Counter[str]()
    blocks = (block for cell in notebook["cells"] for block in _cell(cell, language, left_out))
    text = "\n\n".join(filter(None, blocks))
    text = text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair.
    return Contents(text, counted(len(notebook["cells"]), "cell"), all_counted(left_out))


def _cell(cell: dict[str, Any], language: str, left_out: Counter[str]) -> Iterator[str]:
    source = "".join(cell["source"])  # The format allows a string or a list of lines.
    if cell["cell_type"] == "code":
        yield code_block(source, language)
    else:
        source, pictures = re.subn(_PICTURE_DATA, "picture", source)
        left_out["picture"] += pictures
        yield source.strip()
    outputs = "".join(_output(output, left_out) for output in cell.get("outputs", []))
    yield code_block(re.sub(_OVERWRITTEN, "", re.sub(_ANSI_CODE, "", outputs)), "output")


def _output(output: dict[str, Any], left_out: Counter[str]) -> str:
    if output["output_type"] == "stream":
        return "".join(output["text"])
    if output["output_type"] == "error":
        traceback = "\n".join(output["traceback"])
        if not traceback or output["evalue"] not in re.sub(_ANSI_CODE, "", traceback):
            traceback += f"\n{output['ename']}: {output['evalue']}"
        return traceback.lstrip("\n") + "\n"
    return _display(output["data"], left_out) + "\n"


def _display(forms: dict[str, Any], left_out: Counter[str]) -> str:
    """Choose among the forms of one result. Its plain text may be no more than `<Its type>`."""
    plain = "".join(forms.get("text/plain", ""))
    is_typeset = "text/latex" in forms  # SymPy also draws each formula as a picture.
    if any(kind.startswith("image/") for kind in forms) and not is_typeset:
        left_out["picture"] += 1
        return picture_label(plain)
    if any(kind.startswith("application/vnd.") for kind in forms) and not plain:
        left_out["interactive output"] += 1
        return "[Interactive output]"
    if plain and not re.fullmatch(r"<.*>|alt\.\w+\(\.\.\.\)", plain):
        return plain
    for kind in ("text/markdown", "text/latex"):
        if kind in forms:
            return "".join(forms[kind])
    if "application/json" in forms:
        return json.dumps(forms["application/json"], ensure_ascii=False)
    if text := html_as_markdown("".join(forms.get("text/html", "")), left_out):
        return text
    if forms.keys() - {"text/plain"}:
        left_out["interactive output"] += 1
    return plain
