"""One visitor's time at the booth."""

import secrets
from dataclasses import dataclass, field

from splitsecond.booth.demo_runner import DemoRunner


@dataclass(frozen=True)
class Device:
    address: str
    is_stand: bool  # the laptop's own screen


@dataclass(eq=False)
class Visit:
    device: Device
    demo_runner: DemoRunner
    secret: str = field(default_factory=secrets.token_urlsafe, repr=False)
    screens: int = 0
    touched_ns: int | None = None  # until then, its screen shows the attract loop
    has_asked: bool = False
    is_over: bool = False

    def idle_ns(self, now_ns: int) -> int:
        """Watching a reply is not idleness."""
        if self.touched_ns is None or self.demo_runner.is_working:
            return 0
        show = self.demo_runner.show
        return now_ns - max(self.touched_ns, (show and show.ends_ns) or 0)
