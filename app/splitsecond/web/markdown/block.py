"""A top-level block of HTML. A block that can grow long has parts, which are swapped one by one."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Block:
    opening: str
    parts: list[str] = field(default_factory=list)  # Each part is one element.
    closing: str = ""

    def html(self, name: str | None = None) -> str:
        """Render the block. If a name is given, each part gets an id that starts with it."""
        parts = self.named_parts(name) if name else self.parts
        return self.opening + "".join(parts) + self.closing

    def named_parts(self, name: str, first: int = 0) -> list[str]:
        numbered = enumerate(self.parts, first)
        return [part.replace(">", f' id="{name}-{n}">', 1) for n, part in numbered]

    @property
    def end(self) -> str:
        """Return the HTML in which the block grows: its last part, or else the whole block."""
        return self.parts[-1] if self.parts else self.opening

    def with_end(self, html: str) -> "Block":
        if self.parts:
            return self.with_parts([*self.parts[:-1], html])
        return Block(html, [], self.closing)

    def with_parts(self, parts: list[str]) -> "Block":
        return Block(self.opening, parts, self.closing)


def before_closing_tags(html: str) -> str:
    html = html.rstrip()
    while html.endswith(">") and html.startswith("</", html.rfind("<")):
        html = html.rpartition("<")[0].rstrip()
    return html
