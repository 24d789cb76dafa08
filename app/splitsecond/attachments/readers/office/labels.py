"""The words that mark where a slide starts, and text that stands outside a document's body."""

from collections.abc import Iterable

SLIDE_LABEL = r"(?:## )?\[Slide \d+(?:, hidden)?\]"
TAB_MARK = "\ufdd0"  # anydoc makes a space of OpenDocument's tabs. No text has this character.


def slide_label(number: int, is_hidden: bool) -> str:
    return f"[Slide {number}, hidden]" if is_hidden else f"[Slide {number}]"


def comment_label(author: str, text: str) -> str:
    return f" [Comment by {author}: {text}] " if author else f" [Comment: {text}] "


def margin_labels(name: str, paragraphs: Iterable[str]) -> list[str]:
    """Label each paragraph of the headers or footers once, since sections often repeat them."""
    return [f"[Page {name}: {text}]" for text in dict.fromkeys(paragraphs) if text]
