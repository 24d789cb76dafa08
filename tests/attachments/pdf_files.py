"""Builds small PDFs. Places are in points from the page's bottom left corner."""

import io

from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    FloatObject,
    NameObject,
    NumberObject,
    PdfObject,
    StreamObject,
    TextStringObject,
)

PICTURE = "q 100 0 0 100 300 300 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q"

# The font "Any" has no shapes. Each of its codes is 0.5 em wide, and stands for that character.
_IDENTITY = "\n".join(f"<{high:02x}00> <{high:02x}ff> <{high:02x}00>" for high in range(256))
_TO_UNICODE = f"begincmap 256 beginbfrange\n{_IDENTITY}\nendbfrange endcmap"


def text(x, y, string, font="Helvetica", size=10):
    """Draw characters from left to right, as a PDF does whatever the script."""
    codes = string.encode("utf-16-be" if font == "Any" else "latin-1").hex()
    return f"BT /{font} {size} Tf {x} {y} Td <{codes}> Tj ET"


def lines(x, y, strings, pitch=12, **style):
    return [text(x, y - pitch * index, string, **style) for index, string in enumerate(strings)]


def grid(xs, ys):
    verticals = [f"{x} {ys[0]} m {x} {ys[-1]} l S" for x in xs]
    return verticals + [f"{xs[0]} {y} m {xs[-1]} {y} l S" for y in ys]


def annotation(subtype, x, y, width=100, height=14, **entries):
    return {"Subtype": f"/{subtype}", "Rect": [x, y, x + width, y + height], **entries}


def field(kind, name, x, y, width=100, height=14, **entries):
    return annotation("Widget", x, y, width, height, FT=f"/{kind}", T=name, **entries)


def button(name, x, y, is_on, option="Yes", **entries):
    states = {"N": {option: b"", "Off": b""}}
    state = f"/{option}" if is_on else "/Off"
    return field("Btn", name, x, y, 10, 10, AP=states, AS=state, V=state, **entries)


def pdf(*pages, rotation=0, password=None):
    """Each page is a list of drawing commands and annotations. Commands in bytes are a group."""
    writer = PdfWriter()

    def convert(value):
        match value:
            case PdfObject():
                return value
            case dict():
                return DictionaryObject({NameObject(f"/{k}"): convert(v) for k, v in value.items()})
            case list():
                return ArrayObject(map(convert, value))
            case bytes():
                stream = StreamObject()
                stream.set_data(value)
                return writer._add_object(stream)
            case str():
                return NameObject(value) if value.startswith("/") else TextStringObject(value)
        return NumberObject(value) if isinstance(value, int) else FloatObject(value)

    names = ("Helvetica", "Times-Roman", "Courier")
    fonts = {name: {"Type": "/Font", "Subtype": "/Type1", "BaseFont": f"/{name}"} for name in names}
    fonts["Any"] = {
        "Type": "/Font",
        "Subtype": "/Type0",
        "Encoding": "/Identity-H",
        "ToUnicode": _TO_UNICODE.encode(),
        "DescendantFonts": [{"Subtype": "/CIDFontType2", "BaseFont": "/Any", "DW": 500}],
    }
    fonts = convert(fonts)

    def group(drawing):
        stream = convert(drawing)
        entries = {"Subtype": "/Form", "BBox": [0, 0, 600, 800], "Resources": {"Font": fonts}}
        stream.get_object().update(convert(entries))
        return stream

    fields = ArrayObject()
    for items in pages:
        page = writer.add_blank_page(600, 800).rotate(rotation)
        drawing = "\n".join(item for item in items if isinstance(item, str))
        annotations = [writer._add_object(convert(i)) for i in items if isinstance(i, dict)]
        groups = {f"G{n}": group(item) for n, item in enumerate(items) if isinstance(item, bytes)}
        drawing += "".join(f"\n/{name} Do" for name in groups)
        page[NameObject("/Resources")] = convert({"Font": fonts, "XObject": groups})
        page[NameObject("/Contents")] = convert(drawing.encode())
        page[NameObject("/Annots")] = ArrayObject(annotations)
        fields += [one for one in annotations if "/FT" in one]
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject({NameObject("/Fields"): fields})
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()
