"""What a booth's two kinds of screen show. Each gives its parts by element id."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from markupsafe import Markup

from splitsecond.booth.booth import Booth, Visit
from splitsecond.booth.demo import Demo, DemoFrame
from splitsecond.web.booth.phones import qr_code
from splitsecond.web.booth.screen import scene_parts
from splitsecond.web.services import Services


class BoothView(Protocol):
    @property
    def show(self) -> Demo | None: ...

    @property
    def surroundings(self) -> object:
        """All that its parts depend on, besides the scene and the engine's status."""

    def parts(self, scene: DemoFrame) -> dict[str, Markup]: ...


@dataclass(frozen=True)
class VisitorView:
    services: Services
    booth: Booth
    visit: Visit | None  # a page is drawn before its socket begins one

    @property
    def show(self) -> Demo | None:
        return self.booth.show_for(self.visit) if self._is_on and self.visit else None

    @property
    def surroundings(self) -> dict[str, bool]:
        demo_runner = self.visit.demo_runner if self._is_on and self.visit else None
        return {
            "is_working": bool(demo_runner and demo_runner.is_working),
            "is_attracting": bool(demo_runner and self.show and not demo_runner.show),
        }

    def parts(self, scene: DemoFrame) -> dict[str, Markup]:
        templates, values = self.services.templates, self.surroundings
        return {
            **scene_parts(templates, scene, self.services.engine.status),
            "lure": templates.render("booth/lure", **values),
            "action": templates.render("booth/action", config=self.booth.config, **values),
        }

    @property
    def _is_on(self) -> bool:
        return self.visit is not None and not self.visit.is_over


@dataclass(frozen=True)
class StageView:
    services: Services
    booth: Booth
    phone_address: Callable[[], str | None]

    @property
    def show(self) -> Demo | None:
        return self.booth.current_show

    @property
    def surroundings(self) -> object:
        return self.booth.daily_totals.today, self.booth.waiting, self.phone_address()

    def parts(self, scene: DemoFrame) -> dict[str, Markup]:
        templates, address = self.services.templates, self.phone_address()
        return {
            **scene_parts(templates, scene, self.services.engine.status, is_public=True),
            "today": templates.render(
                "booth/today", totals=self.booth.daily_totals.today, waiting=self.booth.waiting
            ),
            "join": templates.render(
                "booth/join", address=address, code=address and qr_code(address)
            ),
        }
