"""A top-level block of HTML. A block that can grow long has parts, which are swapped one by one."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Block:
    opening: str
    part_tag: str = ""
    parts: list[str] = field(default_factory=list)
    closing: str = ""

    def html(self, name: str | None = None) -> str:
        """Render the block. If a name is given, each part gets an id that starts with it."""
        parts = (self.part(html, name and f"{name}-{n}") for n, html in enumerate(self.parts))
        return self.opening + "".join(parts) + self.closing

    def part(self, html: str, name: str | None) -> str:
        attribute = f' id="{name}"' if name else ""
        return f"<{self.part_tag}{attribute}>{html}</{self.part_tag}>"

    @property
    def end(self) -> str:
        """Return the HTML in which the block grows: its last part, or else the whole block."""
        return self.parts[-1] if self.parts else self.opening

    def with_end(self, html: str) -> "Block":
        if self.parts:
            return self.with_parts([*self.parts[:-1], html])
        return Block(html, self.part_tag, [], self.closing)

    def with_parts(self, parts: list[str]) -> "Block":
        return Block(self.opening, self.part_tag, parts, self.closing)


def before_closing_tags(html: str) -> str:
    html = html.rstrip()
    while html.endswith(">") and html.startswith("</", html.rfind("<")):
        html = html.rpartition("<")[0].rstrip()
    return html
