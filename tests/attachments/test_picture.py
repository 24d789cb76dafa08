"""Pictures as cameras, scanners and editors save them."""

import asyncio
import base64
import dataclasses
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from pydantic import TypeAdapter, ValidationError

from splitsecond.attachments import picture as pictures
from splitsecond.attachments.picture import _PIXELS, is_picture
from splitsecond.attachments.pixels import normalise
from splitsecond.child.sandbox import SandboxLimits
from splitsecond.errors import RefusalError
from splitsecond.protocol.request import Picture
from tests.support.vision import saved

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
FORMATS = ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"]

pillow_heif.register_heif_opener()


def read_picture(name, data):
    return asyncio.run(pictures.read_picture(name, data))


def picture_from_url(url):
    return asyncio.run(pictures.picture_from_url(url))


def halves(mode="RGB", left=RED, right=BLUE):
    image = Image.new(mode, (64, 32), left)
    image.paste(Image.new(mode, (32, 32), right), (32, 0))
    return image


def photo(size):
    rgb = np.random.default_rng(0).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    return Image.fromarray(rgb).resize(size)


def normalise_here(data):
    """Normalise a picture in this process, which saves starting a child."""
    return normalise(data, Image.open(io.BytesIO(data)).format.replace("MPO", "JPEG"))[1]


def assert_shows(data, first, last):
    image = Image.open(io.BytesIO(normalise_here(data)))
    corners = [image.getpixel((2, 2)), image.getpixel((image.width - 3, image.height - 3))]
    np.testing.assert_allclose(corners, [first, last], atol=6)


@pytest.mark.parametrize("file_format", FORMATS)
def test_each_format_is_read(file_format):
    data = saved(halves(), file_format)
    assert is_picture(data)
    assert_shows(data, RED, BLUE)


@pytest.mark.parametrize("file_format", ["GIF", "WEBP", "PNG", "TIFF", "MPO"])
def test_of_several_frames_the_first_is_taken(file_format):
    frames = {"save_all": True, "append_images": [halves(left=WHITE)]}
    assert_shows(saved(halves(), file_format, **frames), RED, BLUE)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_picture_taken_sideways_is_turned_upright(file_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    data = saved(halves(), file_format, exif=exif)
    assert Image.open(io.BytesIO(normalise_here(data))).size == (32, 64)
    assert_shows(data, BLUE, RED)


def test_damaged_metadata_does_not_spoil_a_picture():
    assert_shows(saved(halves(), exif=b"Exif\0\0nonsense", icc_profile=b"nonsense"), RED, BLUE)


@pytest.mark.parametrize(
    ("data", "right"),
    [
        (saved(halves("RGBA", (0, 0, 0, 0), (0, 0, 255, 128))), (127, 127, 255)),
        (saved(halves("LA", (0, 0), (9, 255))), (9, 9, 9)),
        (saved(halves(), transparency=RED), BLUE),
        (saved(halves("L", 7, 9), transparency=7), (9, 9, 9)),
        (saved(halves("RGBA", (0, 0, 0, 0), BLUE).quantize()), BLUE),
        (saved(halves("RGBA", (0, 0, 0, 0), BLUE), "GIF"), BLUE),
        (saved(halves("I;16", 300, 0x8000), transparency=300), (128, 128, 128)),
    ],
    ids=["alpha", "grey alpha", "key", "grey key", "palette", "gif", "16-bit key"],
)
def test_what_is_transparent_lies_on_white(data, right):
    assert_shows(data, WHITE, right)


@pytest.mark.parametrize(
    ("data", "left", "right"),
    [
        (saved(halves().convert("CMYK"), "JPEG"), RED, BLUE),
        (saved(halves().convert("CMYK"), "TIFF"), RED, BLUE),
        (saved(halves("I;16", 0x2000, 0xC000)), (32,) * 3, (192,) * 3),
        (saved(halves("I;16B", 0x2020, 0xC0C0), "TIFF"), (32,) * 3, (192,) * 3),
        (saved(halves("I", 25_000, 100_000), "TIFF"), (64,) * 3, WHITE),
        (saved(halves("F", 0.25, 1.0), "TIFF"), (64,) * 3, WHITE),
        (saved(halves("1", 0, 1), "TIFF"), (0, 0, 0), WHITE),
    ],
    ids=["cmyk jpeg", "cmyk tiff", "16-bit", "big-endian", "32-bit", "float", "1-bit"],
)
def test_other_colour_models_look_as_they_should(data, left, right):
    assert_shows(data, left, right)


@pytest.mark.parametrize("file_format", ["JPEG", "HEIF"])
def test_a_colour_profile_is_applied(file_format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    assert_shows(saved(halves(), file_format, icc_profile=swapped), BLUE, RED)


def test_a_phones_heic_is_turned_upright_once():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The writer repeats this in the format's own box.
    _, upright, size = normalise(saved(halves(), "HEIF", exif=exif.tobytes()), "HEIF")
    assert size == (32, 64)
    assert_shows(upright, RED, BLUE)


def test_metadata_is_dropped():
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Artist] = "secret"
    text.add_text("Author", "secret")
    plain = normalise_here(saved(halves(), "JPEG"))
    for data in (
        saved(halves(), "JPEG", quality=90, exif=exif, comment="secret", xmp=b"secret"),
        saved(halves(), pnginfo=text, exif=exif),
        plain + b"secret\xff\xd9",
    ):
        assert b"secret" in data
        assert b"secret" not in normalise_here(data)


@pytest.mark.parametrize(
    ("data", "kind", "size"),
    [
        (saved(halves()), "png", (64, 32)),
        (saved(halves(), "JPEG"), "jpeg", (64, 32)),
        (saved(photo((4000, 1000)), "JPEG"), "jpeg", (1536, 384)),
        (saved(photo((800, 600)), "BMP"), "jpeg", (800, 600)),
        (saved(Image.new("P", (1, 9000)), "GIF"), "png", (1, 1536)),
    ],
    ids=["drawing", "small jpeg", "large jpeg", "lossless photo", "thread"],
)
def test_a_picture_is_compact_and_the_same_when_read_again(data, kind, size):
    picture = read_picture("a", data)
    assert picture.url.startswith(f"data:image/{kind};base64,")
    assert (picture.width, picture.height) == size
    assert picture == picture_from_url(picture.url)
    adapter = TypeAdapter(Picture)
    assert adapter.validate_json(adapter.dump_json(picture)) == picture


def claiming(width, height):
    """Return a PNG that declares this size, and proves damaged if its pixels are read."""
    png = saved(halves())
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (claiming(9000, 8000), "has more than 70,000,000 pixels"),
        (claiming(60_000, 60_000), "has more than 70,000,000 pixels"),
        *((saved(photo((64, 64)), name)[:-150], "is truncated or damaged") for name in FORMATS),
        (b"\x89PNG\r\n\x1a\n", "is truncated or damaged"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is truncated or damaged"),
        (b"8BPS\0\1", "is in the Photoshop format"),
        (b'<?xml version="1.0"?>\n<svg width="1"/>', "is in the SVG format"),
        (saved(halves(), "EPS"), "is in the PostScript format"),
        (saved(halves(), "PPM"), "is in none of the formats"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(data, cause):
    with pytest.raises(RefusalError, match=rf"^cat\.png {cause}"):
        read_picture("cat.png", data)


def many_scans():
    """Return a JPEG of many tiny scans, each of which makes the decoder redo the whole picture."""
    jpeg = saved(Image.new("L", (2000, 2000)), "JPEG", progressive=True)
    return jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 100_000 + jpeg[-2:]


@pytest.mark.parametrize(
    ("data", "limits", "cause"),
    [
        (many_scans, SandboxLimits(1, 1500), "was still being read after 1 s"),
        (lambda: saved(Image.new("1", (8000, 8000))), SandboxLimits(20, 60), "needs over 60 MB"),
    ],
    ids=["time", "memory"],
)
def test_a_small_file_that_asks_too_much_is_ended(monkeypatch, data, limits, cause):
    reader = dataclasses.replace(_PIXELS, limits=limits)
    monkeypatch.setattr("splitsecond.attachments.picture._PIXELS", reader)
    with pytest.raises(RefusalError, match=cause):
        read_picture("a", data())


def test_text_is_no_picture_but_an_unreadable_picture_is_one():
    assert not any(map(is_picture, [b"", b"BMW makes cars, and motorcycles too.", b"<svg/>"]))
    assert is_picture(b"8BPS\0\1")


def test_a_data_url_goes_by_its_bytes_however_it_is_spelt():
    data = saved(halves(), "WEBP")
    wrapped = base64.encodebytes(data).decode().rstrip("=\n").replace("/", "%2F")
    assert picture_from_url(f"DATA:image/jpg;name=a;base64,{wrapped}") == read_picture("a", data)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://example.invalid/cat.png", "never fetched"),
        ("file:cat.png", "never fetched"),
        ("data:image/svg+xml,<svg/>", "Send its bytes"),
        ("data:image/png;base64,A", "not valid base64"),
        ("data:image/png;base64,é", "not valid base64"),
        ("data:image/png;base64,AAAA", "The picture is in none"),
    ],
)
def test_any_other_url_is_refused(url, cause):
    with pytest.raises(RefusalError, match=cause):
        picture_from_url(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://example.invalid/#data:image/png;base64,AAAA",
        "data:image/svg+xml;base64,AAAA",
        'data:image/png;base64,AAAA" alt="',
        "data:image/png;base64,AAAA\n",
    ],
)
def test_a_picture_from_outside_has_no_other_kind_of_url(url):
    with pytest.raises(ValidationError, match="pattern"):
        TypeAdapter(Picture).validate_python({"url": url, "width": 1, "height": 1})


def test_pillow_stays_out_of_the_web_process():
    program = "import sys, splitsecond.attachments.picture; print('PIL' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
