"""Chats that templates would refuse or cut if they were not adapted."""

import pytest

from splitsecond.protocol.request import Message, ToolCall
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.template_adapter import TemplateAdapter
from tests.support.tools import ADD, FAMILIES

ROLES = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
TURN = "{{ m.role[0] }}({{ m.content }})"
ANY = "{% for m in messages %}" + TURN + "{% endfor %}"
REFUSES_SYSTEM = "{{ raise_exception('No') if messages[0].role == 'system' }}" + ANY
DROPS_SYSTEM = "{% for m in messages if m.role != 'system' %}" + TURN + "{% endfor %}"
ONE_SYSTEM = (
    "{% for m in messages %}{% if loop.first or m.role != 'system' %}" + TURN + "{% endif %}"
    "{% endfor %}"
)
STRICT = (
    "{% for m in messages if m.role in ('user', 'assistant') and not m.tool_calls %}"
    "{{ raise_exception('No') if not m.content or m.role != loop.cycle('user', 'assistant') }}"
    "{% endfor %}"
)


def chat(roles):
    """Build a chat in which each message's text is its number. A `c` stands for a call."""
    call = Message("assistant", "", calls=(ToolCall("add", "{}", "id"),))
    return [
        call if role == "c" else Message(ROLES[role], str(n), call_id="id")
        for n, role in enumerate(roles)
    ]


def rendered(source, messages, tools=()):
    return (
        TemplateAdapter(ChatTemplate(source, "", "")).render(messages, tools).replace("\n\n", "+")
    )


@pytest.mark.parametrize(
    ("source", "roles", "expected"),
    [
        (ANY, "ssauus", "s(0)s(1)a(2)u(3)u(4)s(5)"),
        (REFUSES_SYSTEM, "suau", "u(0+1)a(2)u(3)"),
        (DROPS_SYSTEM, "suau", "u(0+1)a(2)u(3)"),
        (ONE_SYSTEM, "suu", "s(0)u(1)u(2)"),
        (ONE_SYSTEM, "ssuasu", "s(0+1)u(2)a(3)u(4+5)"),
        (STRICT + ANY, "suuaau", "s(0)u(1+2)a(3+4)u(5)"),
        (STRICT + ANY, "sau", "s(0)u( )a(1)u(2)"),
        (STRICT + REFUSES_SYSTEM, "sau", "u(0)a(1)u(2)"),
    ],
)
def test_a_chat_is_rearranged_only_as_far_as_its_template_needs(source, roles, expected):
    assert rendered(source, chat(roles)) == expected


@pytest.mark.parametrize("reply", [[], [Message("assistant", "")]])
def test_a_reply_that_was_stopped_after_its_tool_still_takes_its_turn(reply):
    messages = [*chat("uct"), *reply, Message("user", "So?")]
    prompt = rendered(STRICT + FAMILIES["mistral"].template, messages, [ADD])
    assert prompt.endswith("tool:2<end>assistant: <end>user:So?<end>assistant:")


def test_a_system_prompt_that_goes_in_the_last_message_survives_a_tools_result():
    source = (
        "{{ messages[0].content if messages[0].role == 'system' and messages[-1].role == 'user' }}"
        "{% set messages = messages|rejectattr('role', 'eq', 'system') %}"
    )
    assert "user:0+1<end>" in rendered(source + FAMILIES["mistral"].template, chat("suct"), [ADD])


def test_a_template_that_always_lists_tools_gets_an_empty_list():
    assert rendered("{% for tool in tools %}{% endfor %}" + ANY, chat("u")) == "u(0)"
