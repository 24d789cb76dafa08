"""Pydantic's errors in plain words, wherever a user meets them."""

import json
import re
from typing import get_args

import pytest
from pydantic_core.core_schema import ErrorType

from harness.client import chatting, post
from splitsecond.errors import FieldError
from splitsecond.tools.mcp.config_file import entry_of
from splitsecond.validation import Problem
from splitsecond.web.chat.actions import ACTIONS
from splitsecond.web.sockets import action_of
from tests.support.api import HI

SEND = {"action": "send", "message": "Hi"}
PICTURE = {"name": "a", "text": "", "picture": {"url": "x", "width": 1, "height": 1}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": ["x"] * 17}, "stop may have at most 16 items, not 17"),
        ({"stop": ["x", "y" * 1200]}, "stop.1 may have at most 200 characters, not 1,200"),
        ({"stop": [""]}, "stop.0 must not be empty"),
        ({"stop": "x"}, "stop must be a list, not text"),
        ({"temperature": 100.5}, "temperature must be at most 100, not 100.5"),
        ({"temperature": "hot"}, 'temperature must be a number, not "hot"'),
        ({"repeat_penalty": 0}, "repeat_penalty must be at least 0.01, not 0"),
        ({"top_k": 1.5}, "top_k must be a whole number, not 1.5"),
        ({"top_k": 2**31}, "top_k must be under 2,147,483,648, not 2147483648"),
        ({"reuse": []}, "reuse must be true or false, not a list"),
        ({"prefill": "x" * 99}, f'prefill must be "batched" or "autoregressive", not "{"x" * 39}…'),
        ({"heat": 1}, "heat is not a known field"),
        ({"constraint": 5}, "constraint must be an object, not a number"),
        ({"constraint": {"kind": "regex"}}, "constraint.source is missing"),
    ],
)
def test_a_refusal_names_the_field_its_limit_and_what_was_given(options, message):
    with pytest.raises(FieldError) as raised:
        action_of(SEND | {"options": options}, ACTIONS)
    assert str(raised.value) == f"options.{message}."
    assert raised.value.field == f"options.{message.split()[0]}"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "action is missing"),
        ({"action": "fly"}, 'action must be one of "send", .*, not "fly"'),
        (SEND | {"id": "a b"}, r'id must be 1 to 64 letters, digits or signs \(_ -\), not "a b"'),
        (
            SEND | {"attachments": [PICTURE]},
            '.*url must be the data URL of a PNG or a JPEG, not "x"',
        ),
    ],
)
def test_a_choice_or_a_pattern_is_put_in_words(fields, message):
    with pytest.raises(FieldError, match=f"^{message}.$"):
        action_of(fields, ACTIONS)


def test_no_error_of_any_type_keeps_pydantics_words():
    limits = "gt ge lt le multiple_of min_length max_length expected expected_tags"
    context = dict.fromkeys(limits.split(), 2) | {"error": "why", "pattern": "a+"}
    for kind in get_args(ErrorType):
        details = {"type": kind, "loc": ("it",), "msg": "RAW", "input": "\ud800", "ctx": context}
        assert re.fullmatch(b"it:? [a-z].+", Problem.of(details).sentence.encode())


def test_the_sockets_receipt_says_which_field(app):
    with chatting(app.url) as chat:
        chat.act(action="rename", conversation=chat.conversation, title="x" * 250)
        receipt = chat.receipt("refused")
    assert receipt["refused"] == "title may have at most 200 characters, not 250."
    assert receipt["field"] == "title"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stop": ["x"] * 17}, "stop may have at most 16 items, not 17."),
        ({"stop": 5}, "stop: give text or a list of texts, not 5."),
        ({"repetition_penalty": 200}, "repetition_penalty must be at most 100, not 200."),
        ({"messages": []}, "messages must not be empty."),
        ({"n": "2"}, 'n must be a whole number, not "2".'),
    ],
)
def test_the_api_uses_the_name_that_the_client_did(app, fields, message):
    body = json.dumps({"messages": HI} | fields).encode()
    error = post(f"{app.url}/v1/chat/completions", body).json()["error"]
    assert (error["message"], [error["param"]]) == (message, list(fields))


def test_a_servers_key_is_not_quoted(tmp_path):
    mistake = entry_of({"command": "run", "args": "--key SECRET"}, tmp_path)
    assert mistake.reason == "args: it must be a list, not text."
