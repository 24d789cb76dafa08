"""A picture as it looks on screen: upright, opaque, in sRGB, and with nothing but its pixels."""

import io
import warnings
from contextlib import suppress

from PIL import Image, ImageCms, ImageOps, features

from splitsecond.child.sandboxed import serve
from splitsecond.errors import PlainError

MAX_PIXELS = 70_000_000  # above a 64-megapixel camera's
MAX_EDGE = 1536
JPEG_QUALITY = 90
MAX_LOSSLESS_BYTES = 300_000

_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_LEVELS = 2**16


def redrawn(data: bytes, file_format: str) -> tuple[str, bytes, tuple[int, int]]:
    """With its subtype, width and height. Of several frames, only the first is decoded."""
    if file_format == "AVIF" and not features.check("avif"):
        raise PlainError("is an AVIF, which this build of Pillow cannot read. Save it as JPEG")
    try:
        with Image.open(io.BytesIO(data), formats=[file_format]) as original:
            image = _as_shown(original)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise PlainError(f"has more than {MAX_PIXELS:,} pixels. Shrink it first") from error

    jpeg = _saved(image, "JPEG", quality=JPEG_QUALITY)
    if file_format == "JPEG":
        return "jpeg", data if _is_written_alike(data, jpeg) else jpeg, image.size
    png = _saved(image, "PNG")
    if len(png) <= max(MAX_LOSSLESS_BYTES, len(jpeg)):
        return "png", png, image.size
    return "jpeg", jpeg, image.size


def _as_shown(image: Image.Image) -> Image.Image:
    image.draft(None, (MAX_EDGE, MAX_EDGE))  # a JPEG can be decoded at a smaller size
    image.load()
    with suppress(Exception):  # viewers show a picture whose EXIF is damaged, too
        ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    image = _in_bytes(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    image.thumbnail((MAX_EDGE, MAX_EDGE), Image.Resampling.LANCZOS)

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


if __name__ == "__main__":
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    # Up to twice that, it only warns.
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    serve(redrawn)
