import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitsecond.booth.blocklist import Blocklist, ReplyFilter
from tests.support.events import emission, finished

WORDS = Blocklist(["ass", "Café noir", "darn*", "馬鹿", "f-word", "a$$"])


def filtered(pieces):
    words = ReplyFilter(WORDS)
    events = [*(emission(n, piece, 2) for n, piece in enumerate(pieces)), finished(99)]
    return [words.add(event) for event in events]


@pytest.mark.parametrize(
    "text",
    [
        "ASS!",
        "an a**s**s",
        "a\u200bss",
        "\uff41\uff53\uff53",
        "cafe\n NOIR",
        "darned",
        "この馬鹿者",
        "F word",
        "an A$$.",
    ],
)
def test_a_blocked_word_is_found_however_it_is_dressed(text):
    assert WORDS.blocks(text)


@pytest.mark.parametrize("text", ["class", "assume", "a ss", "café", "undarned", "", "馬", "a $"])
def test_a_word_that_only_holds_one_is_not(text):
    assert not WORDS.blocks(text)


def test_an_empty_list_blocks_and_holds_nothing():
    assert not Blocklist([]).blocks("anything")
    assert ReplyFilter(Blocklist([])).add(emission(1)) == [emission(1)]


def test_no_part_of_a_blocked_word_goes_out_and_other_text_is_not_held():
    steps = filtered(["The", " as", "s", " is", " here"])
    texts = [[event.text for event in step] for step in steps[:-1]]
    assert texts == [["The"], [], [], [" ••", "•", " is"], [" here"]]


@given(
    st.lists(
        st.sampled_from(["a", "s", "ss", " ", "*", "cl", "darn", "ed", "café", " noir", "馬", "鹿"])
    )
)
def test_the_pieces_change_neither_the_result_nor_any_figure(pieces):
    *emissions, end = [event for step in filtered(pieces) for event in step]
    whole, _ = WORDS.masked("".join(pieces), 0, is_final=True)
    assert "".join(event.text for event in emissions) == whole
    assert [(e.at_ns, e.tokens) for e in emissions] == [
        (emission(n).at_ns, 2) for n in range(len(pieces))
    ]
    assert end == finished(99)
