"""Word and PowerPoint files, prepared for anydoc: what it would pass over is made plain text."""

import posixpath
import re
from contextlib import suppress

from lxml import etree

from splitsecond.attachments.readers.office.cell_format import as_displayed
from splitsecond.attachments.readers.office.labels import comment_label, margin_labels, slide_label
from splitsecond.attachments.readers.office.package import (
    Element,
    Package,
    attribute,
    local_name,
    remove,
)
from splitsecond.attachments.readers.runs import SYMBOL_CODES, run_text, symbol

_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"
_WORD_TEXT = r"word/(document\d*|footnotes|endnotes)\.xml"
_SLIDE_TEXT = r"ppt/(slides|notesSlides)/[^/]+\.xml"
_WORD_ASIDES = r"word/(header\d*|footer\d*|comments)\.xml"
_ON = ("1", "true", "on")
MIN_SHIFT_HALF_POINTS = 4  # Text that is moved by less is only being aligned.

_Properties = dict[str, str]


def prepare_document(package: Package) -> None:
    deletions = package.find_all(_WORD_TEXT, "{*}del")
    package.left_out["tracked deletion"] += len([mark for mark in deletions if len(mark) > 0])
    for element in package.find_all(_WORD_TEXT, "{*}tr", "{*}p"):
        if _is_deleted(element):
            remove(element)
    for table in package.find_all(_WORD_TEXT, "{*}tbl"):
        for control in table.findall("{*}sdt"):  # A form's repeating section wraps whole rows.
            for row in control.findall(".//{*}sdtContent/{*}tr"):
                control.addprevious(row)
    comments = package.find_all(r"word/comments\.xml", "{*}comment")
    comment_of_id = {attribute(comment, "id"): comment for comment in comments}
    styles = _styles(package)
    # The comments come first, since their text is copied into the body.
    for run in package.find_all(_WORD_ASIDES, "{*}r") + package.find_all(_WORD_TEXT, "{*}r"):
        _prepare_run(run, _run_properties(run, styles), comment_of_id, package)
    for body in package.find_all(_WORD_TEXT, "{*}body"):
        for name in ("header", "footer"):
            paragraphs = package.find_all(rf"word/{name}\d*\.xml", "{*}p")
            for label in margin_labels(name, map(_text_of, paragraphs)):
                _append(body, "p", "r", "t").text = label
    package.left_out["picture"] += len(package.find_all(r"word/(head|foot)er\d*\.xml", "{*}pic"))
    package.left_out["embedded object"] += len(package.find_all(_WORD_TEXT, "{*}altChunk"))
    package.left_out["form field"] += len(package.find_all(_WORD_TEXT, "{*}control"))
    _prepare_charts(package)


def prepare_slides(package: Package) -> None:
    for style in package.find_all(_SLIDE_TEXT, "{*}rPr"):
        for text in style.itersiblings("{*}t"):
            text.text = _slide_run(text.text or "", style, package)
    for placeholder in package.find_all(_SLIDE_TEXT, "{*}ph"):
        if placeholder.get("type") in ("hdr", "ftr", "dt"):  # It then is a plain text box.
            remove(placeholder)
    links = package.part("ppt/_rels/presentation.xml.rels")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for number, entry in enumerate(package.part("ppt/presentation.xml").iterfind("*/{*}sldId"), 1):
        target = targets[entry.get(f"{{{entry.nsmap['r']}}}id")]
        slide = package.part(posixpath.join("/ppt", target).lstrip("/"))
        is_hidden = slide.get("show") in ("0", "false")
        _insert_label(slide, slide_label(number, is_hidden))
    comments = package.find_all(r"ppt/comments/[^/]+\.xml", "{*}cm", "{*}reply")
    package.left_out["comment"] += len(comments)
    recordings = package.find_all(_SLIDE_TEXT, "{*}videoFile", "{*}audioFile")
    package.left_out["recording"] += len(recordings)
    _prepare_charts(package)


def _slide_run(text: str, style: Element, package: Package) -> str:
    font = attribute(style.find("{*}latin"), "typeface")
    symbol_font = attribute(style.find("{*}sym"), "typeface", font)
    rise = float(style.get("baseline", "0").rstrip("%"))
    text = run_text(text, package.left_out, font, _position(rise))
    codes = f"[{SYMBOL_CODES}]"
    return re.sub(codes, lambda code: symbol(ord(code[0]), symbol_font, package.left_out), text)


def _position(rise: float) -> str:
    if rise == 0:
        return ""
    return "superscript" if rise > 0 else "subscript"


def _styles(package: Package) -> dict[str, _Properties]:
    """Return the properties that each of Word's styles gives to text, with those it inherits."""
    styles = {attribute(s, "styleId"): s for s in package.find_all(r"word/styles\.xml", "{*}style")}
    resolved: dict[str, _Properties] = {}

    def resolve(name: str) -> _Properties:
        if name in styles and name not in resolved:
            resolved[name] = {}  # A style may be based on itself.
            base = resolve(attribute(styles[name].find("{*}basedOn"), "val"))
            resolved[name] = base | _properties(styles[name])
        return resolved.get(name, {})

    return {name: resolve(name) for name in styles}


def _run_properties(run: Element, styles: dict[str, _Properties]) -> _Properties:
    paragraph = next(run.iterancestors("{*}p"), run)
    inherited = styles.get(attribute(paragraph.find("{*}pPr/{*}pStyle"), "val"), {})
    own = _properties(run)
    return inherited | styles.get(own.get("rStyle", ""), {}) | own


def _properties(owner: Element) -> _Properties:
    settings = owner.iterfind("{*}rPr/{*}*")
    properties = {local_name(setting): attribute(setting, "val", "1") for setting in settings}
    if font := attribute(owner.find("{*}rPr/{*}rFonts"), "ascii"):
        properties["font"] = font
    return properties


def _word_run(text: str, properties: _Properties, package: Package) -> str:
    position = properties.get("vertAlign", "baseline")
    shift = properties.get("position", "")
    is_shifted = re.fullmatch(r"-?\d+", shift) and abs(int(shift)) >= MIN_SHIFT_HALF_POINTS
    if is_shifted and position == "baseline":
        position = _position(int(shift))
    is_hidden = properties.get("vanish") in _ON
    return run_text(text, package.left_out, properties.get("font", ""), position, is_hidden)


def _is_deleted(element: Element) -> bool:
    """Return whether accepting the changes would remove this whole row or paragraph."""
    if element.find("{*}trPr/{*}del") is not None:
        return True
    marks = (element.find(f"{{*}}pPr/{{*}}rPr/{{*}}{mark}") for mark in ("del", "moveFrom"))
    return any(mark is not None for mark in marks) and not _text_of(element)


def _prepare_run(
    run: Element, properties: _Properties, comment_of_id: dict[str, Element], package: Package
) -> None:
    for child in run.iterchildren("{*}*"):
        match local_name(child):
            case "t":
                child.text = _word_run(child.text or "", properties, package)
            case "tab" | "ptab":
                _make_text(child, "\t")
            case "noBreakHyphen":
                _make_text(child, "-")
            case "sym":
                code = int(attribute(child, "char"), 16)
                sign = symbol(code, attribute(child, "font"), package.left_out)
                _make_text(child, _word_run(sign, properties | {"font": ""}, package))
            case "commentReference" if attribute(child, "id") in comment_of_id:
                comment = comment_of_id[attribute(child, "id")]
                text = " ".join(map(_text_of, comment.iter("{*}p")))
                _make_text(child, comment_label(attribute(comment, "author"), text))
            case "fldChar" if answer := _form_answer(child):
                inserted = _append(run, "t")
                _make_text(inserted, answer)
                child.addprevious(inserted)
            case "ruby":
                base, reading = map(_text_of, [*child.iter("{*}rubyBase"), *child.iter("{*}rt")])
                _make_text(child, f"{base}({reading})")


def _form_answer(field: Element) -> str:
    """Return the state of a tick box or a drop-down list, which is saved apart from the text."""
    for box in field.iter("{*}checkBox"):
        states = [*box.iter("{*}checked"), *box.iter("{*}default")]
        return "☒" if states and attribute(states[0], "val", "1") in _ON else "☐"
    choices = [attribute(entry, "val") for entry in field.iter("{*}listEntry")]
    return choices[int(attribute(field.find(".//{*}result"), "val", "0"))] if choices else ""


def _prepare_charts(package: Package) -> None:
    """anydoc makes a table of each chart, with a row for each category of the first series."""
    package.left_out["chart"] += len(package.names(r"\w+/charts/chartEx\d*\.xml"))
    for chart in map(package.part, package.names(r"\w+/charts/chart(?!Ex)[^/]*\.xml")):
        series = chart.findall(".//{*}ser")
        categories = {tuple(v.text for v in one.iterfind("{*}cat//{*}v")) for one in series}
        has_levels = len(chart.findall(".//{*}lvl")) > len(series)
        if len(categories) != 1 or () in categories or has_levels:
            package.left_out["chart"] += 1
            for one in series:
                remove(one)
        date_system = chart.find("{*}date1904")
        is_1904 = date_system is not None and date_system.get("val", "1") in ("1", "true")
        for points in chart.iter("{*}numCache", "{*}numLit"):
            code = points.findtext("{*}formatCode") or "General"
            for value in points.iter("{*}v"):
                with suppress(ValueError):  # An error such as #N/A stays as it is.
                    value.text = as_displayed(float(value.text or ""), code, is_1904)
        for point in chart.findall(".//{*}pt"):
            _fill_gap_before(point)


def _fill_gap_before(point: Element) -> None:
    """A chart saves no point for an empty cell, so anydoc would move the later values up."""
    previous = int(attribute(point.getprevious(), "idx", "-1"))
    for _ in range(previous + 1, int(point.get("idx", "0"))):
        blank = _append(point, "pt")
        _append(blank, "v").text = " "
        point.addprevious(blank)


def _insert_label(slide: Element, label: str) -> None:
    shapes = next(slide.iter("{*}spTree"))
    body = _append(shapes, "sp", "txBody")
    paragraph = etree.SubElement(body, f"{{{_DRAWING}}}p")
    _append(paragraph, "r", "t").text = label
    shapes.insert(0, shapes[-1])


def _text_of(element: Element) -> str:
    pieces = element.xpath(
        ".//*[local-name()='t' or local-name()='br']"
        "[not(ancestor::*[local-name()='moveFrom' or local-name()='Fallback'])]"
    )
    return "".join(piece.text or " " for piece in pieces).strip()


def _append(element: Element, *names: str) -> Element:
    """Append new elements in the same namespace, each inside the last, and return the innermost."""
    for name in names:
        element = etree.SubElement(element, etree.QName(element, name))
    return element


def _make_text(element: Element, text: str) -> None:
    element.clear()
    element.tag = etree.QName(element, "t").text
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    element.text = text
