import dataclasses
import re
from pathlib import Path
from typing import get_args

import pytest
import typer

from splitsecond.booth.config import BoothConfig, Colours, Limits, Prompts
from splitsecond.cli import app
from splitsecond.metrics.figures import Figures
from splitsecond.protocol.events import Phase
from splitsecond.protocol.options import Options
from splitsecond.protocol.request import Message, Tool
from splitsecond.web.api.bodies import ChatAsking, RawAsking, Tokenizing
from splitsecond.web.app import route_table
from splitsecond.web.live.actions import Action
from splitsecond.web.routes.booth import BoothRoutes
from splitsecond.worker.calls.fallback import in_plain_turns

DOCS = Path(__file__).parents[2] / "docs"
PATHS = [route.path_format for route in route_table(None) + BoothRoutes(*[None] * 3).table()]
COMMANDS = typer.main.get_command(app).commands
BOOTH_KEYS = [
    f"{prefix}{key}"
    for prefix, table in [
        ("", BoothConfig),
        ("colours.", Colours),
        ("prompts.", Prompts),
        ("limits.", Limits),
    ]
    for key in table.model_fields
    if key not in ("colours", "prompts", "limits")
]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("server.md", [param.opts[0] for param in typer.main.get_command(app).params]),
        (
            "server.md",
            [path for path in PATHS if not path.startswith(("/parts/", "/static/", "/v1/"))],
        ),
        ("api.md", [path for path in PATHS if path.startswith("/v1/")]),
        ("api.md", [*ChatAsking.model_fields, *RawAsking.model_fields, *Tokenizing.model_fields]),
        ("lab.md", [param.opts[0] for param in COMMANDS["lab"].params[2:]]),
        ("server.md", [get_args(a.__annotations__["action"])[0] for a in get_args(Action)]),
        ("server.md", [field.name for field in dataclasses.fields(Options)]),
        ("figures.md", [field.name for field in dataclasses.fields(Figures)]),
        ("figures.md", get_args(Phase)),
        ("screenshots.md", [param.opts[0] for param in COMMANDS["snapshot"].params[1:]]),
        ("booth.md", BOOTH_KEYS),
        ("probabilities.md", [param.opts[0] for param in COMMANDS["score"].params[1:]]),
    ],
    ids=[
        "flags",
        "routes",
        "api",
        "fields",
        "lab",
        "actions",
        "options",
        "figures",
        "phases",
        "snapshot",
        "booth",
        "score",
    ],
)
def test_every_public_name_is_documented(page, names):
    documented = re.findall(r"`([^`\s]+)[^`\n]*`", (DOCS / page).read_text())
    assert set(names) <= set(documented)


def test_the_fallback_prompt_is_quoted_as_it_is():
    tool = Tool("clock", "The time.", {})
    system, _ = in_plain_turns([Message("user", "Hi")], [tool])
    assert system.content in (DOCS / "tools.md").read_text()
