"""The dialect: CommonMark with tables, line breaks, maths and highlighted code."""

from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

from splitsecond.web.markdown import code, maths, model_quirks


def _adapt_to_page(state: StateCore) -> None:
    for index, block in enumerate(state.tokens):
        # The content security policy forbids the inline styles that align table cells.
        if style := block.attrs.pop("style", None):
            block.attrs["class"] = str(style).replace("text-align:", "align-")
        if block.type == "table_open":
            block.attrs["tabindex"] = 0  # it may scroll
        if block.type == "paragraph_open":
            # Every list is drawn tight. Otherwise a blank line would restyle the items above it.
            starts_item = state.tokens[index - 1].type == "list_item_open"
            block.hidden = state.tokens[index + 2].hidden = starts_item
        for inline in block.children or []:
            if inline.type == "link_open":
                inline.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


def _render_code(_renderer: object, tokens: Sequence[Token], index: int, *_rest: object) -> str:
    return code.block_of(tokens[index]).html()


# No images: a model could make the browser fetch any address, with the chat in its query.
PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
PARSER.use(maths.plugin).use(model_quirks.plugin)
PARSER.core.ruler.push("adapt_to_page", _adapt_to_page)
PARSER.core.ruler.push("share_out_highlighting", lambda state: code.share_out(state.tokens))
PARSER.add_render_rule("fence", _render_code)
PARSER.add_render_rule("code_block", _render_code)


def html_of(tokens: Sequence[Token]) -> str:
    html: str = PARSER.renderer.render(tokens, PARSER.options, {})
    return html.strip()
