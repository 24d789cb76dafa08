"""A top-level block of HTML. One that can grow long is made of parts, which change one by one."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Block:
    opening: str
    part_tag: str = ""
    parts: list[str] = field(default_factory=list)
    closing: str = ""

    def html(self, name: str | None = None) -> str:
        """With a `name`, each part gets an id."""
        parts = (self.part(html, name and f"{name}-{n}") for n, html in enumerate(self.parts))
        return self.opening + "".join(parts) + self.closing

    def part(self, html: str, name: str | None) -> str:
        attribute = f' id="{name}"' if name else ""
        return f"<{self.part_tag}{attribute}>{html}</{self.part_tag}>"
