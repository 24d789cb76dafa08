"""OpenDocument files. Texts and slides are prepared for anydoc, and sheets are read here."""

import re
from collections.abc import Iterator

from lxml import etree

from splitsecond.attachments.readers.office.labels import (
    TAB_MARK,
    comment_label,
    margin_labels,
    slide_label,
)
from splitsecond.attachments.readers.office.package import (
    Element,
    Package,
    attribute,
    local_name,
    remove,
)
from splitsecond.attachments.readers.office.sheets import Sheet, SheetCell
from splitsecond.attachments.readers.runs import run_text

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_PRESENTATION = "{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}"
_UNKNOWN_TO_ANYDOC = ("numbered-paragraph", "table-index", "object-index", "user-index")
_OBJECTS = ("chart", "spreadsheet", "text", "graphics", "presentation", "oleobject")
_CONTENT = r"content\.xml"
_STYLED = r"(content|styles)\.xml"


def prepare_document(package: Package) -> None:
    """Make plain text of what anydoc would pass over, or would run into the text beside it."""
    _prepare_text(package)
    _keep_tabs(package)
    package.left_out["tracked deletion"] += len(package.find_all(_CONTENT, f"{_TEXT}deletion"))
    for shape in package.find_all(_CONTENT, f"{_DRAW}*"):
        has_text = next(shape.iterchildren(f"{_TEXT}p", f"{_TEXT}list"), None) is not None
        if has_text and local_name(shape) not in ("text-box", "image"):
            shape.tag = f"{_DRAW}frame"
            box = etree.Element(f"{_DRAW}text-box")
            box.extend(shape)
            shape.append(box)
    for body in package.part("content.xml").iterfind("{*}body/{*}text"):
        for frame in body.findall(f"{_DRAW}*"):  # These are anchored to a page, not to a paragraph.
            paragraph = etree.Element(f"{_TEXT}p")
            frame.addprevious(paragraph)
            paragraph.append(frame)
        for container in list(body.iter(*(_TEXT + name for name in _UNKNOWN_TO_ANYDOC))):
            container.tag = f"{_TEXT}section"
        for name in ("header", "footer"):
            tags = (f"{{*}}{name}{variant}" for variant in ("", "-left", "-first"))
            margins = package.find_all(r"styles\.xml", *tags)
            texts = (_inline_text(p).strip() for m in margins for p in m.iter(f"{_TEXT}p"))
            for label in margin_labels(name, texts):
                etree.SubElement(body, f"{_TEXT}p").text = label


def prepare_slides(package: Package) -> None:
    _prepare_text(package)
    _keep_tabs(package)
    hidden = _styles_with(package, "visibility", "hidden")
    for number, page in enumerate(package.find_all(_CONTENT, f"{_DRAW}page"), 1):
        label = slide_label(number, attribute(page, "style-name") in hidden)
        # anydoc puts titles first, so the label has to be one.
        frame = etree.Element(f"{_DRAW}frame", {f"{_PRESENTATION}class": "title"})
        etree.SubElement(etree.SubElement(frame, f"{_DRAW}text-box"), f"{_TEXT}p").text = label
        page.insert(0, frame)
        for field in list(page.iter(f"{_TEXT}page-number")):
            remove(field)
    for frame in package.find_all(_CONTENT, f"{_DRAW}frame"):
        if attribute(frame, "class") in ("header", "footer", "date-time"):
            del frame.attrib[f"{_PRESENTATION}class"]  # It then is a plain text box.
    for name in ("header", "footer"):
        package.left_out[f"page {name}"] += len(package.find_all(_CONTENT, f"{{*}}{name}-decl"))
    package.left_out["recording"] += len(package.find_all(_CONTENT, f"{_DRAW}plugin"))


def sheets(package: Package) -> Iterator[Sheet]:
    """Yield each sheet. The file holds each cell's text as it was displayed."""
    _prepare_text(package)
    package.left_out["picture"] += len(package.find_all(_CONTENT, f"{_DRAW}image"))
    shapes = package.find_all(_CONTENT, f"{_DRAW}*")
    package.left_out["text box"] += len(list(filter(_paragraphs, shapes)))
    used_pages = {attribute(s, "master-page-name") for s in package.find_all(_CONTENT, "{*}style")}
    for page in package.find_all(r"styles\.xml", "{*}master-page"):
        for margin in page.iterchildren("{*}header", "{*}footer"):
            is_shown = attribute(margin, "display") != "false" and any(margin.itertext())
            if is_shown and attribute(page, "name") in used_pages:
                package.left_out[f"page {local_name(margin)}"] += 1
    hidden = _styles_with(package, "display", "false")
    for table in package.part("content.xml").iterfind("{*}body/*/{*}table"):
        is_hidden = attribute(table, "style-name") in hidden
        rows, columns = _hidden(table, "row"), _hidden(table, "column")
        yield Sheet(attribute(table, "name"), is_hidden, _cells(table, package), rows, columns)


def _hidden(table: Element, kind: str) -> set[int]:
    hidden = set[int]()
    start = 0
    for line in table.iter(f"{{*}}table-{kind}"):
        end = start + int(attribute(line, f"number-{kind}s-repeated", "1"))
        if attribute(line, "visibility") in ("collapse", "filter"):
            hidden.update(range(start, end))
        start = end
    return hidden


def _cells(table: Element, package: Package) -> Iterator[SheetCell]:
    top = 0
    for row in table.iter("{*}table-row"):
        texts: dict[int, str] = {}
        left = 0
        for cell in row.iterchildren("{*}table-cell", "{*}covered-table-cell"):
            width = int(attribute(cell, "number-columns-repeated", "1"))
            if text := _cell_text(cell, package):
                texts |= dict.fromkeys(range(left, left + width), text)
            left += width
        height = int(attribute(row, "number-rows-repeated", "1"))
        for index in range(top, top + height) if texts else ():
            yield from ((index, column, text) for column, text in texts.items())
        top += height


def _cell_text(cell: Element, package: Package) -> str:
    if text := _paragraphs(cell):
        return text
    # Libraries may save a value without its text.
    match attribute(cell, "value-type"):
        case "percentage":
            return f"{float(attribute(cell, 'value')) * 100:.15g}%"
        case "currency":
            return f"{attribute(cell, 'value')} {attribute(cell, 'currency')}"
        case "time":
            return re.sub(r"PT(\d+)H(\d+)M([\d.]+)S", r"\1:\2:\3", attribute(cell, "time-value"))
    for name in ("string-value", "date-value", "boolean-value", "value"):
        if value := attribute(cell, name):
            return value
    if cell.find(f"{_TEXT}p") is not None:  # The formula's result is empty text.
        return ""
    formula = attribute(cell, "formula").removeprefix("of:")
    if formula:
        package.left_out["formula result"] += 1
    return formula


def _prepare_text(package: Package) -> None:
    _prepare_runs(package)
    for reading in package.find_all(_CONTENT, f"{_TEXT}ruby-text"):
        reading.text = f"({reading.text or ''})"
    package.left_out["form field"] += len(package.find_all(_CONTENT, f"{_DRAW}control"))
    for comment in package.find_all(_CONTENT, "{*}annotation"):
        if next(comment.iterancestors(f"{_TEXT}p", f"{_TEXT}h"), None) is not None:
            label = comment_label(comment.findtext("{*}creator") or "", _paragraphs(comment))
            comment.tail = label + (comment.tail or "")
        else:
            package.left_out["comment"] += 1
        remove(comment)
    # An object comes with a picture of itself, which is not one more thing left out.
    for preview in package.find_all(_CONTENT, f"{_DRAW}image"):
        if next(preview.itersiblings(preceding=True), None) is not None:
            remove(preview)
    for entry in package.find_all(r"META-INF/manifest\.xml", "{*}file-entry"):
        kind = attribute(entry, "media-type").rpartition(".")[2]
        if kind in _OBJECTS and attribute(entry, "full-path") != "/":
            package.left_out["chart" if kind == "chart" else "embedded object"] += 1


def _keep_tabs(package: Package) -> None:
    for tab in package.find_all(_CONTENT, f"{_TEXT}tab"):
        tab.tail = TAB_MARK + (tab.tail or "")
        remove(tab)


def _prepare_runs(package: Package) -> None:
    raised = _styles_with(package, "text-position", r"super|[1-9]")
    lowered = _styles_with(package, "text-position", r"sub|-")
    positions = dict.fromkeys(_style_values(package, "text-position"), "")
    positions |= dict.fromkeys(raised, "superscript") | dict.fromkeys(lowered, "subscript")
    hidden = _styles_with(package, "display", "none")
    faces = package.find_all(_STYLED, "{*}font-face")
    families = {attribute(face, "name"): attribute(face, "font-family") for face in faces}
    fonts = _style_values(package, "font-name") | _style_values(package, "font-family")
    for run in package.find_all(_STYLED, f"{_TEXT}span", f"{_TEXT}p", f"{_TEXT}h"):
        own, outer = attribute(run, "style-name"), attribute(run.getparent(), "style-name")
        name = fonts.get(own, fonts.get(outer, ""))
        font = families.get(name, name).strip("'")
        position = positions.get(own, positions.get(outer, ""))
        look = (font, position, own in hidden or outer in hidden)
        run.text = run_text(run.text or "", package.left_out, *look)
        for child in run:
            child.tail = run_text(child.tail or "", package.left_out, *look)


def _styles_with(package: Package, name: str, pattern: str) -> set[str]:
    """Return the names of the styles in which a property's value starts with the pattern."""
    values = _style_values(package, name)
    return {style for style, value in values.items() if re.match(pattern, value)}


def _style_values(package: Package, name: str) -> dict[str, str]:
    return {
        attribute(style, "name"): attribute(properties, name)
        for style in package.find_all(_STYLED, "{*}style")
        for properties in style
        if attribute(properties, name)
    }


def _paragraphs(container: Element) -> str:
    return "\n".join(map(_inline_text, container.iterfind(f"{_TEXT}p"))).strip()


def _inline_text(element: Element) -> str:
    text = (element.text or "") + "".join(
        _inline_text(child) + (child.tail or "") for child in element.iterchildren("{*}*")
    )
    match local_name(element):
        case "s" | "tab":
            return " " * int(attribute(element, "c", "1"))
        case "line-break":
            return "\n"
        case "a" if text != attribute(element, "href"):
            return f"[{text}]({attribute(element, 'href')})"
    return text
