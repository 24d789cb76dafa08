"""What was added on top of a page: a form's fields, typed notes and comments."""

import ctypes
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from splitsecond.attachments.readers.pdf.forms import Field
from splitsecond.attachments.readers.pdf.geometry import Box

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_UNREAD = {
    raw.FPDF_ANNOT_INK: "pen mark",
    raw.FPDF_ANNOT_STAMP: "stamp",
    raw.FPDF_ANNOT_STRIKEOUT: "strike-through mark",
    raw.FPDF_ANNOT_FILEATTACHMENT: "embedded file",
}


@contextmanager
def open_form(document: pdfium.PdfDocument) -> Iterator[Any]:
    """Unlike `init_forms`, this finds fields that the file does not list, as after a merge."""
    settings = raw.FPDF_FORMFILLINFO(version=2)
    form = raw.FPDFDOC_InitFormFillEnvironment(document, settings)
    try:
        yield form
    finally:
        raw.FPDFDOC_ExitFormFillEnvironment(form)


def read_annotations(
    page: pdfium.PdfPage, form: Any, upright: pdfium.PdfMatrix
) -> tuple[list[Field], Counter[str]]:
    """Return the page's fields, and a count of each kind of annotation that is not read."""
    fields: list[Field] = []
    unread: Counter[str] = Counter()
    rectangle = raw.FS_RECTF()
    raw.FORM_OnAfterLoadPage(page, form)
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN
        if not is_hidden and kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            raw.FPDFAnnot_GetRect(annotation, rectangle)
            corners = (rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)
            box = Box(*upright.on_rect(*corners))
            text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            if kind == raw.FPDF_ANNOT_WIDGET:
                fields.append(_field(form, annotation, box))
            elif kind == raw.FPDF_ANNOT_FREETEXT:
                fields.append(Field(box, text))
            elif kind in _UNREAD or text:
                unread[_UNREAD.get(kind, "comment")] += 1
        raw.FPDFPage_CloseAnnot(annotation)
    raw.FORM_OnBeforeClosePage(page, form)
    return fields, unread


def _field(form: Any, widget: Any, box: Box) -> Field:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    text = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        option = _string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
        # A program that fills a form may set the field's value, or only the button's state.
        is_ticked = text == option != "Off" or raw.FPDFAnnot_IsChecked(form, widget)
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += f", {option}"
        return Field(box, "[x]" if is_ticked else "[ ]", name, is_button=True)
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        chosen = [
            _string(raw.FPDFAnnot_GetOptionLabel, form, widget, index)
            for index in range(raw.FPDFAnnot_GetOptionCount(form, widget))
            if raw.FPDFAnnot_IsOptionSelected(form, widget, index)
        ]
        text = ", ".join(chosen) or text
    elif raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        text = "*" * len(text)
    return Field(box, text, name)


def _string(function: Callable[..., int], *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    function(*arguments, buffer, size)
    text = bytes(buffer).decode("utf-16-le", "replace").replace("\0", "")
    return "\n".join(text.strip().splitlines())
