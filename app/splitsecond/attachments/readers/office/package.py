"""The zip archive of XML parts that an Office or OpenDocument file is."""

import io
import re
from collections import Counter
from zipfile import ZipFile

from lxml import etree

from splitsecond.errors import PlainError

MAX_UNPACKED_BYTES = 200 * 2**20

LOCKED = "is locked with a password. Save a copy without one"

Element = etree._Element


class Package:
    def __init__(self, data: bytes) -> None:
        self.left_out = Counter[str]()
        self._archive = ZipFile(io.BytesIO(data))
        self._parsed: dict[str, Element] = {}
        # zipfile never unpacks more than the size that an entry declares.
        if sum(entry.file_size for entry in self._archive.infolist()) > MAX_UNPACKED_BYTES:
            raise PlainError(f"unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB. Split it")

    def names(self, pattern: str) -> list[str]:
        return [name for name in self._archive.namelist() if re.fullmatch(pattern, name)]

    def read(self, name: str) -> bytes:
        return self._archive.read(name)

    def contains(self, name: str, text: bytes) -> bool:
        return name in self._archive.namelist() and text in self.read(name)

    def part(self, name: str) -> Element:
        """Return a part's XML. Changes to it are in what `saved` returns."""
        if name not in self._parsed:
            self._parsed[name] = etree.fromstring(self.read(name))
        return self._parsed[name]

    def find_all(self, pattern: str, *tags: str) -> list[Element]:
        """Return the elements with these tags, from each part whose name matches."""
        return [element for name in self.names(pattern) for element in self.part(name).iter(*tags)]

    def saved(self) -> bytes:
        file = io.BytesIO()
        with ZipFile(file, "w") as copy:
            for name in self._archive.namelist():
                part = self._parsed.get(name)
                copy.writestr(name, self.read(name) if part is None else etree.tostring(part))
        return file.getvalue()


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """Return an attribute in any namespace, since each format has several versions of its own."""
    items = [] if element is None else element.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), default)


def local_name(element: Element) -> str:
    return etree.QName(element).localname


def remove(element: Element) -> None:
    """Remove an element from the text. lxml's own `remove` would take what follows it too."""
    element.clear(keep_tail=True)
    element.tag = "removed"
