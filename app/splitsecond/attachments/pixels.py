"""A picture as it looks on screen: upright, opaque, in sRGB, and with nothing but its pixels."""

import io
import warnings
from contextlib import suppress
from typing import Literal, NamedTuple

from PIL import Image, ImageCms, ImageOps, features

from splitsecond.errors import PlainError

JPEG_QUALITY = 90
MOST_LOSSLESS_BYTES = 300_000

_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_LEVELS = 2**16

# Pillow's own limit is above ours, and it would only print a warning before we refuse.
warnings.simplefilter("error", Image.DecompressionBombWarning)


class Redrawn(NamedTuple):
    subtype: Literal["png", "jpeg"]
    data: bytes
    width: int
    height: int


def redrawn(data: bytes, file_format: str, max_pixels: int, longest_edge: int) -> Redrawn:
    if file_format == "AVIF" and not features.check("avif"):
        raise PlainError("is an AVIF, which this build of Pillow cannot read. Save it as JPEG")
    too_large = PlainError(f"has more than {max_pixels:,} pixels. Shrink it first")
    try:
        with Image.open(io.BytesIO(data), formats=[file_format]) as original:
            if original.width * original.height > max_pixels:
                raise too_large
            image = _as_shown(original, longest_edge)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise too_large from error
    except PlainError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise PlainError("is truncated or damaged. Save it again") from error

    jpeg = _saved(image, "JPEG", quality=JPEG_QUALITY)
    if file_format == "JPEG":
        return Redrawn("jpeg", data if _is_written_alike(data, jpeg) else jpeg, *image.size)
    png = _saved(image, "PNG")
    if len(png) <= max(MOST_LOSSLESS_BYTES, len(jpeg)):
        return Redrawn("png", png, *image.size)
    return Redrawn("jpeg", jpeg, *image.size)


def _as_shown(image: Image.Image, longest_edge: int) -> Image.Image:
    image.draft(None, (longest_edge, longest_edge))  # a JPEG can be decoded at a smaller size
    image.load()
    with suppress(Exception):  # viewers show a picture whose EXIF is damaged, too
        ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    image = _in_bytes(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    image.thumbnail((longest_edge, longest_edge), Image.Resampling.LANCZOS)

    page = Image.new("RGB", image.size, "white")
    page.paste(_in_srgb(image, profile), mask=image if image.mode == "RGBA" else None)
    return page


def _in_bytes(image: Image.Image) -> Image.Image:
    """Converting deeper greys would clip them at 255, to a white page."""
    if image.mode.startswith("I;16"):
        levels = image.convert("I")
        grey = levels.point([level >> 8 for level in range(_LEVELS)], "L")
        if (clear := grey.info.pop("transparency", None)) is not None:
            grey.putalpha(levels.point([255 * (level != clear) for level in range(_LEVELS)], "L"))
        return grey
    if image.mode in ("I", "F"):  # these have no white of their own, so the brightest is
        brightest = image.getextrema()[1]
        assert not isinstance(brightest, tuple)
        scale = 255 / brightest if brightest > 0 else 0
        return image.convert("F").point(lambda level: level * scale + 0.5).convert("L")
    return image


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # it is damaged, or for other channels
            srgb = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
    return image.convert("RGB")


def _saved(image: Image.Image, file_format: str, **options: int) -> bytes:
    image.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def _is_written_alike(jpeg: bytes, ours: bytes) -> bool:
    """Then it has our size and quality, and no metadata. Encoding it again would change it."""
    header = ours[: ours.index(_JPEG_SCAN) + len(_JPEG_SCAN)]
    return jpeg.startswith(header) and jpeg.find(_JPEG_END, len(header)) == len(jpeg) - 2
