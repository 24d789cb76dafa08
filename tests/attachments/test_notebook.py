import json

import pytest

from splitsecond.attachments.readers.notebook import read
from splitsecond.errors import PlainError


def notebook(*cells):
    metadata = {"kernelspec": {"language": "python"}}
    return read(json.dumps({"cells": cells, "metadata": metadata}).encode("utf-8-sig"), 10_000)


def code(source, *outputs):
    return {"cell_type": "code", "source": source, "outputs": outputs}


def display(forms):
    return {"output_type": "display_data", "data": forms}


def test_cells_are_read_with_a_few_words_for_each_picture():
    text = {"cell_type": "markdown", "source": ["# Rain\n", "![map](data:image/png;base64,AAAA)"]}
    plot = display({"image/png": "AAAA", "text/plain": ["<Figure>"]})
    contents = notebook(text, code("s = '```'", plot), code([]))
    assert contents.text.split("\n\n") == [
        "# Rain\n![map](picture)",
        "````python\ns = '```'\n````",
        "```output\n[Picture: <Figure>]\n```",
    ]
    assert (contents.remark, contents.left_out) == ("3 cells", ("2 pictures",))


def test_a_merge_conflict_is_refused_with_its_line():
    with pytest.raises(PlainError, match="not valid JSON at line 2"):
        read(b"{\n<<<<<<< HEAD\n", 10_000)


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"output_type": "stream", "text": ["10%\r", "100%\r\n", "done\n"]}, "100%\ndone"),
        (
            {
                "output_type": "error",
                "ename": "KeyError",
                "evalue": "'a'",
                "traceback": ["Line 1", "\x1b[0;31mKeyError\x1b[0m: 'a'"],
            },
            "Line 1\nKeyError: 'a'",
        ),
        ({"output_type": "error", "ename": "E", "evalue": "why", "traceback": []}, "E: why"),
        (display({"text/plain": "  a\n0 1", "text/html": "<table/>"}), "  a\n0 1"),
        (display({"text/plain": "<HTML object>", "text/html": "<p>Hello</p>"}), "Hello"),
        (display({"text/plain": "<Markdown object>", "text/markdown": "**Hi**"}), "**Hi**"),
        (display({"application/vnd.plotly.v1+json": {}}), "[Interactive output]"),
    ],
)
def test_an_output_is_read_as_jupyter_shows_it(output, text):
    assert notebook(code("", output)).text == f"```output\n{text}\n```"
