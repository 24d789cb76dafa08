"""The HTML of a formula. It is the text as written, until `scripts/formulas.js` typesets it."""

from html import escape

MAX_TEX_CHARACTERS = 4_000


def formula_html(tex: str, as_written: str, is_block: bool) -> str:
    written = escape(as_written)
    code = f'<code class="tex" dir="ltr">{written}</code>'
    block = ' class="formula" tabindex="0"' if is_block else ""
    if not 0 < len(tex) <= MAX_TEX_CHARACTERS:
        return f"<span{block}>{code}</span>" if is_block else code
    source = f'data-tex="{escape(tex)}" data-written="{written}"'
    return f"<tex-formula{block} {source}>{code}</tex-formula>"
