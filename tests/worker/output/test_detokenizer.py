"""Stop strings, however the bytes are cut into tokens."""

from itertools import accumulate

from hypothesis import example, given
from hypothesis import strategies as st

from splitsecond.worker.output.detokenizer import IncrementalDetokenizer, joined
from tests.support.strategies import cut_up, sizes

LETTERS = "abé字"
stops = st.lists(st.text(LETTERS, min_size=1, max_size=4), max_size=3)
replies = st.text(LETTERS).map(str.encode)
broken_replies = st.lists(st.sampled_from([b"a", b"b", b"\xc3", b"\xa9", b"\xff"])).map(b"".join)


def released(pieces, stops):
    """Return the released text. Each piece's time is its index, and every second one is drafted."""
    detokenizer, deltas = IncrementalDetokenizer(stops), []
    for index, piece in enumerate(pieces):
        if not detokenizer.has_stopped:
            deltas.append(detokenizer.add(piece, index, is_drafted=index % 2 == 1))
    return joined([*deltas, detokenizer.flush()])


def text_of(delta):
    return delta.text if delta else ""


@given(replies | broken_replies, stops, sizes(6))
@example(b"aba", ["aba", "b"], [1])
def test_the_text_is_the_same_however_it_is_cut_and_holds_no_stop_string(reply, stops, sizes):
    text = text_of(released(cut_up(reply, sizes), stops))
    assert text == text_of(released([reply], stops))
    whole = reply.decode(errors="replace")
    assert whole.startswith(text)
    assert not any(stop in text for stop in stops)
    assert whole[len(text) :] in ("", "\ufffd") or whole.startswith(tuple(stops), len(text))


@given(replies, stops, sizes(6))
def test_each_token_with_a_byte_in_the_text_is_counted_once(reply, stops, sizes):
    pieces = cut_up(reply, sizes)
    if delta := released(pieces, stops):
        starts = accumulate(map(len, pieces), initial=0)
        count = sum(start < len(delta.text.encode()) for start in starts)
        assert (delta.tokens, delta.drafted, delta.made_ns) == (count, count // 2, count - 1)
