import asyncio

from harness.pictures import circle_png
from splitsecond.attachments.picture import read_picture


def circle(colour="red", size=256):
    return asyncio.run(read_picture("circle", circle_png(colour, (size, size))))
