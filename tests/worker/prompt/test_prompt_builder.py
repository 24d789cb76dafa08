import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.fakes.vocabulary import BOS, END, THINK, ByteVocabulary
from splitsecond.errors import PlainError
from splitsecond.protocol.request import Message
from splitsecond.worker.backend import SpecialToken
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.prompt_builder import PromptBuilder

CONTENT = "{{ messages[-1].content }}"


def tokens(source, content="", role="user", **traits):
    vocabulary = ByteVocabulary()
    vars(vocabulary).update(traits)
    builder = PromptBuilder(ChatTemplate(source, "<s>", "<end>"), vocabulary)
    return builder.tokenize(builder.render([Message(role, content)]))


@given(
    st.lists(st.sampled_from(["<end>", "<s>", "<think>", "<", "end>", "\n", "é", "{{ 1 }}", "\0"]))
)
def test_whatever_a_user_types_stays_text(pieces):
    typed = "".join(pieces)
    assert tokens(f"<s>{CONTENT}<end><think>", typed) == [BOS, *typed.encode(), END, THINK]


def test_the_models_own_tags_stay_tags_but_its_control_markers_are_text():
    result = tokens(CONTENT + "{# <think> #}", "a<think><end>", role="assistant")
    assert result == [*b"a", THINK, *b"<end>"]


@pytest.mark.parametrize("source", ["{{ bos_token }}a", "a"])
def test_a_required_bos_comes_exactly_once(source):
    assert tokens(source, required_bos=BOS) == [BOS, *b"a"]


def test_markers_that_swallow_spaces_do():
    special_tokens = {"<end>": SpecialToken(END, True, lstrip=True, rstrip=True)}
    assert tokens("a \n<end>\n b", special_tokens=special_tokens) == [*b"a", END, *b"b"]


def test_templates_get_the_dialect_that_they_expect():
    source = (
        "{% for m in messages %}\n  {% generation %}a{% endgeneration %}{% break %}{% endfor %}"
        "{{ strftime_now('%%') }}{{ 'g' if add_generation_prompt and tools is none }}"
        "{% set list = ['é<'] %}{% set _ = list.append(1) %}{{ list|select|tojson }}"
    )
    assert bytes(tokens(source)).decode() == 'a%g["é<", 1]'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "not valid Jinja"),
    ],
)
def test_a_template_that_fails_says_why(source, message):
    with pytest.raises(PlainError, match=message):
        tokens(source)


def test_a_line_break_before_the_bos_does_not_earn_a_second():
    assert tokens("\n{{ bos_token }}a", required_bos=BOS) == [BOS, *b"a"]


def test_the_time_of_day_never_changes_a_prompt():
    assert bytes(tokens("{{ strftime_now('%H:%M:%S.%f') }}")) == b"00:00:00.000000"


@pytest.mark.parametrize("text", [r"\ud801", r"\ud801 unknown \ud801", r"\udc00"])
def test_a_template_that_writes_half_a_character_is_refused(text):
    with pytest.raises(PlainError, match="not text"):
        tokens(f"{{{{ '{text}' }}}}")
