"""The views of a visitor's screen and of the stage. Each renders its parts by element id.

A view's `state` is everything that its parts depend on, besides the frame and the engine's status.
"""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from splitsecond.booth.booth import Booth, Visit
from splitsecond.booth.demo import Demo, DemoFrame
from splitsecond.web.booth.phones import qr_code
from splitsecond.web.booth.screen import scene_parts
from splitsecond.web.services import Services


@dataclass(frozen=True)
class VisitorView:
    services: Services
    booth: Booth
    visit: Visit | None  # The page is first drawn before its socket starts a visit.

    @property
    def demo(self) -> Demo | None:
        return self.booth.demo_for(self.visit) if self.visit and not self.visit.is_over else None

    @property
    def state(self) -> dict[str, bool]:
        runner = self.visit.runner if self.visit and not self.visit.is_over else None
        return {
            "is_working": bool(runner and runner.is_working),
            "is_attracting": bool(runner and self.demo and not runner.demo),
        }

    def parts(self, frame: DemoFrame) -> dict[str, Markup]:
        templates = self.services.templates
        return scene_parts(templates, frame, self.services.engine.status) | {
            "lure": templates.render("booth/lure", **self.state),
            "action": templates.render("booth/action", config=self.booth.config, **self.state),
        }


@dataclass(frozen=True)
class StageView:
    services: Services
    booth: Booth
    phone_address: Callable[[], str | None]

    @property
    def demo(self) -> Demo | None:
        return self.booth.current_demo

    @property
    def state(self) -> tuple[object, int, str | None]:
        return self.booth.daily_totals.today, self.booth.waiting, self.phone_address()

    def parts(self, frame: DemoFrame) -> dict[str, Markup]:
        templates = self.services.templates
        totals, waiting, address = self.state
        code = address and qr_code(address)
        return scene_parts(templates, frame, self.services.engine.status, is_public=True) | {
            "today": templates.render("booth/today", totals=totals, waiting=waiting),
            "join": templates.render("booth/join", address=address, code=code),
        }


BoothView = VisitorView | StageView
