"""Pictures for a vision model to look at."""

import io

from PIL import Image, ImageDraw

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def circle_png(colour: str = "red", size: tuple[int, int] = (400, 200)) -> bytes:
    """Draw a circle. An image twice as wide as it is high costs SmolVLM three tiles, not five."""
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).circle((size[0] / 2, size[1] / 2), 0.4 * min(size), colour)
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
