import io

from PIL import Image, ImageDraw

from splitsecond.attachments.picture import read_picture


def circle_png(colour="red", size=256):
    image = Image.new("RGB", (size, size), "white")
    ImageDraw.Draw(image).ellipse([size / 8, size / 8, size * 7 / 8, size * 7 / 8], fill=colour)
    image.save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def circle(colour="red", size=256):
    return read_picture("circle", circle_png(colour, size))
