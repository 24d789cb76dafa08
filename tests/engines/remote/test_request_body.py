"""What each kind of server is sent, and what is learned from its replies and refusals."""

import pytest

from splitsecond.errors import RefusalError
from splitsecond.protocol.request import InlineImage, Message, Tool, ToolCall
from splitsecond.protocol.sampling_params import ANY_OBJECT
from tests.support.upstream import (
    DONE,
    Refusal,
    as_llama_server,
    as_ollama,
    chat_request,
    delta,
    plain_reply,
    replies_from,
    using,
)

HI = Message("user", "Hi")
REASONED = (HI, Message("assistant", "Yes", reasoning="Hm."), HI)
THINKING_PART = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
PICTURE = InlineImage("data:image/png;base64,AAAA", 3)
SHOWN_PICTURE = (
    HI,
    Message("assistant", "", calls=(ToolCall("look", "{}", "a"), ToolCall("add", "{}", "b"))),
    Message("tool", "See", (PICTURE,), call_id="a"),
    Message("tool", "2", call_id="b"),
)
KWARGS, EFFORT = "chat_template_kwargs", "reasoning_effort"


def become(server, software):
    if software == "llamacpp":
        as_llama_server(server, reasoning_effort_levels=["low", "high"])
    elif software == "ollama":
        as_ollama(server, capabilities=["completion", "thinking"])
    else:
        server.models = [{"id": "m", "owned_by": software}]


def streamed(*chunks):
    return [*chunks, delta("stop"), DONE]


def refusing(server, is_wrong, status, error):
    server.answer = lambda body: Refusal(status, error) if is_wrong(body) else plain_reply("Yes")


def forbidden(*names):
    detail = [{"type": "extra_forbidden", "loc": ["body", name]} for name in names]
    return {"object": "error", "message": {"detail": detail}}


@pytest.mark.parametrize(
    ("software", "chosen", "sent", "recorded"),
    [
        (
            "llamacpp",
            (False, "low", None),
            {KWARGS: {"enable_thinking": False}, EFFORT: "none"},
            (False, None, None),
        ),
        (
            "llamacpp",
            (None, "medium", 9),
            {KWARGS: {EFFORT: "high"}, EFFORT: "high", "thinking_budget_tokens": 9},
            (None, "high", 9),
        ),
        (
            "splitsecond",
            (True, "low", 0),
            {KWARGS: {"enable_thinking": True}, EFFORT: "low", "reasoning_budget_tokens": 0},
            (True, "low", 0),
        ),
        ("vllm", (False, None, 9), {KWARGS: {"enable_thinking": False}}, (False, None, None)),
        ("ollama", (False, None, 9), {EFFORT: "none"}, (False, None, None)),
        ("ollama", (True, "low", None), {}, (True, None, None)),
        ("openai", (True, "low", 9), {EFFORT: "low"}, (None, "low", None)),
    ],
)
def test_only_reasoning_options_that_apply_are_sent_and_recorded(
    server, software, chosen, sent, recorded
):
    become(server, software)
    names = ("thinking", "reasoning_effort", "reasoning_budget")
    [reply] = replies_from(server.url, chat_request(options=dict(zip(names, chosen, strict=True))))
    [body] = server.requests
    assert {k: v for k, v in body.items() if k.startswith(("think", "reason", "chat"))} == sent
    assert tuple(getattr(reply.first.started.options, name) for name in names) == recorded


def test_a_choice_that_the_page_cannot_show_is_not_sent(server):
    replies_from(server.url, chat_request(options={"thinking": False}, is_from_page=True))
    assert EFFORT not in server.requests[0]


def test_template_variables_are_passed_on_unless_they_would_be_ignored(server):
    request = chat_request(template_kwargs={"persona": "a pirate"})
    replies_from(server.url, request)
    as_ollama(server)
    assert replies_from(server.url, request)[0].finished.refused
    assert [body[KWARGS] for body in server.requests] == [{"persona": "a pirate"}]


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        (delta(reasoning_content="Hm."), {"content": "Yes", "reasoning_content": "Hm."}),
        (delta(reasoning="Hm."), {"content": "Yes", "reasoning": "Hm."}),
        (delta(content="<think>Hm.</think>"), {"content": "<think>Hm.</think>Yes"}),
        (
            delta(content=[THINKING_PART, {"type": "reference", "reference_ids": [1]}]),
            {"content": [THINKING_PART, {"type": "text", "text": "Yes"}]},
        ),
    ],
)
def test_reasoning_goes_back_only_once_given_and_in_that_form(server, given, returned):
    server.answer = streamed(given, delta(content=[{"type": "text", "text": "Yes"}]))
    first, _ = replies_from(server.url, *[chat_request(*REASONED)] * 2)
    assert first.split.whole() == ("Hm.", "Yes")
    assert [body["messages"][1] for body in server.requests] == [
        {"role": "assistant", "content": "Yes"},
        {"role": "assistant", **returned},
    ]


def test_reasoning_goes_back_to_a_server_that_demands_it(server):
    error = {"error": {"message": "Missing `reasoning_content` field in the assistant message"}}
    refusing(server, lambda body: "reasoning_content" not in body["messages"][1], 400, error)
    assert replies_from(server.url, chat_request(*REASONED))[0].text == "Yes"


def test_reasoning_is_withheld_from_a_server_that_gives_but_refuses_it(server):
    def answer(body):
        if "reasoning" in body["messages"][1]:
            return Refusal(400, {"message": "property 'messages.1.reasoning' is unsupported"})
        return streamed(delta(reasoning="Hm."), delta(content="Yes"))

    server.answer = answer
    replies = replies_from(server.url, *[chat_request(*REASONED)] * 3)
    assert ([reply.answer for reply in replies], len(server.requests)) == (["Yes"] * 3, 4)


@pytest.mark.parametrize(
    ("software", "prefix", "content", "continued", "text"),
    [
        ("llamacpp", "<think>Hm", "", "reasoning_content", "</think>42"),
        ("llamacpp", "<think>Hm</think>", "", "content", "42"),
        ("splitsecond", "<think>Hm", "", True, "</think>42"),
        ("splitsecond", "<think>Hm</think>", "\n\n", True, "42"),
        ("splitsecond", "<think>Hm</think>\nIt is", "It is", True, "42"),
    ],
)
def test_a_reply_with_reasoning_is_continued(server, software, prefix, content, continued, text):
    become(server, software)
    server.answer = plain_reply("42")
    [reply] = replies_from(server.url, chat_request(assistant_prefix=prefix))
    [body] = server.requests
    last = {"role": "assistant", "content": content, "reasoning_content": "Hm"}
    assert (body["messages"][-1], body["continue_final_message"]) == (last, continued)
    assert reply.text == text


def test_a_schemas_answer_follows_its_reasoning(server):
    server.answer = streamed(delta(reasoning_content="Hm."), delta(content="{}"))
    [reply] = replies_from(server.url, chat_request(options={"constraint": ANY_OBJECT}))
    assert reply.split.whole() == ("Hm.", "{}")


def test_a_models_refusal_is_its_reply(server):
    server.answer = streamed(delta(refusal="I can"), delta(content=None, refusal="not."))
    assert replies_from(server.url, chat_request())[0].answer == "I cannot."


def test_a_limit_is_renamed_once_for_a_server_that_wants_that(server):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    refusing(server, lambda body: "max_tokens" in body, 400, {"error": {"message": message}})
    replies_from(server.url, *[chat_request(options={"max_tokens": 5})] * 2)
    assert [body.get("max_completion_tokens") for body in server.requests] == [None, 5, 5]


def test_a_limit_that_is_too_large_is_not_renamed(server):
    server.answer = Refusal(400, {"error": "'max_tokens' or 'max_completion_tokens' is too large"})
    [reply] = replies_from(server.url, chat_request(options={"max_tokens": 5}))
    assert (reply.finished.refused, len(server.requests)) == (True, 1)


def test_a_server_that_refuses_one_field_at_a_time_is_satisfied(server):
    def answer(body):
        wrong = [name for name in ("seed", "stream_options", "return_progress") if name in body]
        return Refusal(422, forbidden(wrong[0])) if wrong else plain_reply("Yes")

    server.answer = answer
    assert replies_from(server.url, chat_request(options={"seed": 7}))[0].text == "Yes"
    assert server.requests[-1]["random_seed"] == 7


def test_a_call_goes_back_with_its_id_and_extra_content_unless_that_is_refused(server):
    refusing(server, lambda body: "extra_content" in str(body), 422, forbidden("extra_content"))
    call = ToolCall("add", "{}", "x", {"google": {"thought_signature": "c2ln"}})
    replies_from(server.url, chat_request(HI, Message("assistant", "", calls=(call,))))
    sent = [body["messages"][1]["tool_calls"][0] for body in server.requests]
    assert [(one["id"], one.get("extra_content")) for one in sent] == [
        ("x", call.extra),
        ("x", None),
    ]


def test_several_calls_are_left_to_the_server_unless_forbidden(server):
    tools = (Tool("add", "", {}),)
    replies_from(server.url, *(chat_request(tools=tools, parallel_calls=p) for p in (True, False)))
    assert [body.get("parallel_tool_calls") for body in server.requests] == [None, False]


def test_a_tools_picture_follows_all_the_results_in_a_users_turn(server):
    replies_from(server.url, chat_request(*SHOWN_PICTURE))
    *_, first, second, user = server.requests[0]["messages"]
    assert (first["content"], second["content"], user["role"]) == ("See", "2", "user")
    assert user["content"][1] == {"type": "image_url", "image_url": {"url": PICTURE.url}}


@pytest.mark.parametrize(("software", "attempts"), [("llamacpp", 1), ("vllm", 2)])
def test_a_tools_picture_does_not_fail_a_model_that_cannot_see(server, software, attempts):
    become(server, software)
    refusing(server, lambda body: "image_url" in str(body), 400, "m is not a multimodal model")
    assert replies_from(server.url, chat_request(*SHOWN_PICTURE))[0].text == "Yes"
    assert len(server.requests) == attempts
    assert "A picture is left out" in server.requests[-1]["messages"][2]["content"]


def test_a_template_is_applied_by_a_server_that_has_the_route(server):
    def apply(engine):
        return engine.apply_template(chat_request())

    with pytest.raises(RefusalError, match="does not offer llama-server's /apply-template"):
        using(server.url, apply)
    become(server, "splitsecond")
    server.answer = Refusal(200, {"prompt": "<user>Hi"})
    assert using(server.url, apply) == "<user>Hi"
    assert server.paths[-1] == "/apply-template"
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}]
