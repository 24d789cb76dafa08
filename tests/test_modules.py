"""Rules for the source tree that neither mypy nor the import check can see."""

import ast
import importlib
import re
from pathlib import Path

import splitsecond

SOURCE = Path(splitsecond.__file__).parent
TREES = {path: ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
ASGI_SCOPE_KEYS = {"splitsecond.cache_salt", "splitsecond.peer", "splitsecond.signed_in"}


def test_every_module_that_a_string_names_can_be_imported():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    strings = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
    names = {text for text in strings if re.fullmatch(r"splitsecond(\.\w+)+", text)}
    assert "splitsecond.worker" in names
    for name in names - ASGI_SCOPE_KEYS:
        importlib.import_module(name)
