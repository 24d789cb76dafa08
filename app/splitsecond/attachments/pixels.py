"""The sandboxed program that makes a picture upright, opaque, sRGB and free of metadata."""

import io
import warnings
from contextlib import suppress

from PIL import Image, ImageCms, ImageOps, features

from splitsecond.child.sandboxed import serve
from splitsecond.errors import PlainError

MAX_PIXELS = 70_000_000  # This admits a 64-megapixel camera's pictures.
MAX_EDGE = 1536
JPEG_QUALITY = 90
MAX_LOSSLESS_BYTES = 300_000

_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_LEVELS = 2**16


def normalise(data: bytes, file_format: str) -> tuple[str, bytes, tuple[int, int]]:
    """Return the media subtype, bytes and size of the picture's first frame, encoded anew."""
    if file_format == "AVIF" and not features.check("avif"):
        raise PlainError("is an AVIF, which this build of Pillow cannot read. Save it as JPEG")
    if file_format == "HEIF":
        import pillow_heif

        pillow_heif.register_heif_opener()
    try:
        with Image.open(io.BytesIO(data), formats=[file_format]) as original:
            image = _as_shown(original)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise PlainError(f"has more than {MAX_PIXELS:,} pixels. Shrink it first") from error

    jpeg = _encode(image, "JPEG", quality=JPEG_QUALITY)
    if file_format == "JPEG":
        return "jpeg", data if _is_normalised(data, jpeg) else jpeg, image.size
    png = _encode(image, "PNG")
    if len(png) <= max(MAX_LOSSLESS_BYTES, len(jpeg)):
        return "png", png, image.size
    return "jpeg", jpeg, image.size


def _as_shown(image: Image.Image) -> Image.Image:
    image.draft(None, (MAX_EDGE, MAX_EDGE))  # A JPEG can be decoded at a smaller size.
    image.load()
    with suppress(Exception):  # Viewers also show a picture whose EXIF is damaged.
        ImageOps.exif_transpose(image, in_place=True)
    profile = image.info.get("icc_profile")
    image = _to_8_bit(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    image.thumbnail((MAX_EDGE, MAX_EDGE), Image.Resampling.LANCZOS)

    page = Image.new("RGB", image.size, "white")
    page.paste(_to_srgb(image, profile), mask=image if image.mode == "RGBA" else None)
    return page


def _to_8_bit(image: Image.Image) -> Image.Image:
    """Scale deeper greys to 8 bits. Pillow's conversion would clip them at 255, to white."""
    if image.mode.startswith("I;16"):
        levels = image.convert("I")
        grey = levels.point([level >> 8 for level in range(_LEVELS)], "L")
        transparent = grey.info.pop("transparency", None)
        if transparent is not None:
            alphas = [0 if level == transparent else 255 for level in range(_LEVELS)]
            grey.putalpha(levels.point(alphas, "L"))
        return grey
    if image.mode in ("I", "F"):  # These modes define no white, so the brightest level is used.
        brightest = image.getextrema()[1]
        assert not isinstance(brightest, tuple)
        scale = 255 / brightest if brightest > 0 else 0
        return image.convert("F").point(lambda level: level * scale + 0.5).convert("L")
    return image


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # The profile is damaged, or is for other channels.
            srgb = ImageCms.createProfile("sRGB")
            result = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            image = result or image
    return image.convert("RGB")


def _encode(image: Image.Image, file_format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def _is_normalised(jpeg: bytes, ours: bytes) -> bool:
    """Return whether a JPEG can be kept as it is: it has our size and quality, and no metadata."""
    header = ours[: ours.index(_JPEG_SCAN) + len(_JPEG_SCAN)]
    return jpeg.startswith(header) and jpeg.find(_JPEG_END, len(header)) == len(jpeg) - 2


if __name__ == "__main__":
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    # Up to twice the limit, Pillow only warns.
    warnings.simplefilter("error", Image.DecompressionBombWarning)
    serve(normalise)
