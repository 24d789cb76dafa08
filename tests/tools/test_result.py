import asyncio
from base64 import b64encode

import pytest

from harness.pictures import circle_png
from splitsecond.attachments.picture import read_picture
from splitsecond.tools.registered_tool import RawPicture, ToolContext, ToolOutput, ToolResult
from splitsecond.tools.result import fitted_result
from tests.support.tools import NOW

CIRCLE = RawPicture("image/png", b64encode(circle_png()).decode())


def fitted(*parts, room=100_000):
    context = ToolContext([], NOW, room, sees_pictures=True)
    return asyncio.run(fitted_result(ToolOutput(parts), context))


@pytest.mark.parametrize(
    ("character", "room", "kept"),
    [
        ("a", 8000, 12_000),
        ("a", 32_000, 48_000),
        ("a", 1_000_000, 98_304),
        ("a", 0, 1536),
        ("a", None, 6144),
        ("7", 8000, 4000),
        ("字", 8000, 2666),
    ],
)
def test_a_text_is_cut_to_half_the_free_context(character, room, kept):
    assert fitted(character * kept, room=room) == ToolResult(character * kept)
    notice = f"[Cut: these are the first {kept:,} of {kept + 1:,} characters.]"
    assert fitted(character * (kept + 1), room=room).text == f"{character * kept}\n{notice}"


def test_a_picture_is_normalised_as_an_attachment_is():
    png = circle_png(size=(2000, 100))
    unpadded = b64encode(png).decode().rstrip("=")
    result = fitted(RawPicture("image/jpeg", f"data:image/png;base64,{unpadded}"))
    attached = asyncio.run(read_picture("circle.png", png))
    assert result == ToolResult("[Picture 1: 1536 × 77 pixels]", pictures=(attached,))


def test_pictures_take_room_from_the_text_and_outlast_its_cut():
    result = fitted("a" * 9000, CIRCLE, CIRCLE, room=4000)
    assert result.text.split("\n") == [
        "a" * 3 * (2000 - 1024),
        "[Cut: these are the first 2,928 of 9,087 characters.]",
        "[Picture 1: 400 × 200 pixels]",
    ]
    assert len(result.pictures) == 1


def test_a_picture_that_is_not_shown_says_why():
    damaged = b64encode(circle_png()[:100]).decode()
    sources = ["é", "", b64encode(b"<svg/>").decode(), damaged]
    result = fitted(*[RawPicture("image/png", source) for source in sources], CIRCLE)
    assert result.pictures == ()
    assert result.text.split("\n") == [
        "[Picture 1 is not valid base64.]",
        "[Picture 2 is empty.]",
        "[Picture 3 is in the SVG format, which cannot be read. Save it as PNG or JPEG.]",
        "[Picture 4 is truncated or damaged. Save it again.]",
        "[Picture 5 is left out: the limit is 4.]",
    ]
    no_room = ToolResult("[Picture 1 is left out: the context has no room for it.]")
    assert fitted(CIRCLE, room=2000) == no_room
