"""However a reply is cut into tokens, it comes to the same text, call and count."""

from itertools import pairwise

from hypothesis import example, given, settings
from hypothesis import strategies as st

from splitsecond.timeline.reasoning import ReasoningSplit
from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, joined
from splitsecond.worker.output.tool_call_formats import HERMES, LLAMA, MISTRAL, MISTRAL_LIST
from splitsecond.worker.output.tool_call_parser import ToolCallParser

FORMS = (HERMES, LLAMA, MISTRAL, MISTRAL_LIST)
FRAGMENTS = ["<think>", "</think>", "<", "<t", "[TOOL", '{"name": "', "CALL", " ", "\n", "é", "!"]
ARGUMENTS = '{"a": {"é": "}]</tool_call>"}}'


def parsed(form, pieces, is_open, opens_late, stops):
    text, split = IncrementalDetokenizer(stops), ReasoningSplit(is_open=is_open)
    parser = ToolCallParser(form, ["add", "add2"], text, split, bool, opens_late=opens_late)
    deltas = [parser.add(piece, 0) for piece in pieces if not parser.has_stopped]
    whole = joined([*deltas, parser.flush()])
    if whole and not parser.has_stopped:
        assert whole.tokens == len(pieces)
    return (whole.text, whole.call) if whole else ("", None)


def check(form, fragments, cuts, is_open, opens_late, stops):
    call = form.written("add2", ARGUMENTS)
    call = call.removeprefix(LLAMA.marker) if len(fragments) % 2 else call
    data = "".join(fragments).replace("CALL", call).encode()
    ends = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    pieces = [data[start:end] for start, end in pairwise(ends)]
    singly = [bytes([byte]) for byte in data]
    expected = parsed(form, singly, is_open, opens_late, stops)
    assert parsed(form, pieces, is_open, opens_late, stops) == expected
    return expected


@settings(max_examples=200)
@given(
    st.sampled_from(FORMS),
    st.lists(st.sampled_from(FRAGMENTS), max_size=6),
    st.sets(st.integers(1, 60)),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(), ("!",)]),
)
@example(HERMES, ["</think>", "CALL"], {7}, True, True, ())
@example(HERMES, ["<think>", "CALL"], set(), False, True, ())
@example(HERMES, ["é", "CALL"], {1}, False, True, ())
@example(HERMES, ["!", "CALL"], set(), False, True, ("!",))
def test_any_cutting_is_parsed_as_single_bytes_are(
    form, fragments, cuts, is_open, opens_late, stops
):
    check(form, fragments, cuts, is_open, opens_late, stops)
