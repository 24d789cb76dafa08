"""Builders of Office and OpenDocument files."""

import io
from zipfile import ZipFile

ODF = "urn:oasis:names:tc:opendocument:xmlns"
ODF_NAMESPACES = f'xmlns:draw="{ODF}:drawing:1.0" xmlns:dc="http://purl.org/dc/elements/1.1/" ' + (
    " ".join(
        f'xmlns:{name}="{ODF}:{name}:1.0"'
        for name in ("office", "text", "table", "style", "presentation")
    )
)


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def zipped(parts):
    file = io.BytesIO()
    with ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def parts_of(data):
    with ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(data, old, new):
    parts = parts_of(data)
    assert any(old in content for content in parts.values())
    return zipped({name: content.replace(old, new) for name, content in parts.items()})


def opendocument(kind, body, styles=""):
    content = f"""<office:document-content {ODF_NAMESPACES}>
      <office:automatic-styles>{styles}</office:automatic-styles>
      <office:body><office:{kind}>{body}</office:{kind}></office:body>
    </office:document-content>"""
    return zipped(
        {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    )
