"""The routes of the theme, and of a booth's colours and logo. Nothing in /static needs a token."""

from dataclasses import dataclass
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from splitsecond.web.services import Services

_VARIABLES = {"stall": "problem"}
# An SVG can be opened as a page. Editors write inline styles, which Firefox holds to this policy.
_LOGO_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
    "frame-ancestors 'none'; sandbox"
)


@dataclass(frozen=True)
class ThemeRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/static/theme.css", self.theme),
            Route("/static/booth/colours.css", self.colours),
            Route("/static/booth/logo", self.logo),
        ]

    async def theme(self, request: Request) -> Response:
        """Read the file for each request, so that a reload shows an edit."""
        return _file(self.services.templates.theme, "text/css")

    async def colours(self, request: Request) -> Response:
        chosen = self.services.booth_config.colours.model_dump(exclude_none=True)
        rules = (f"--{_VARIABLES.get(name, name)}: {value};" for name, value in chosen.items())
        return Response(f":root {{ {' '.join(rules)} }}", media_type="text/css")

    async def logo(self, request: Request) -> Response:
        logo = self.services.booth_config.logo
        response = _file(Path(logo) if logo else None, None)
        response.headers["Content-Security-Policy"] = _LOGO_POLICY
        return response


def _file(path: Path | None, media_type: str | None) -> Response:
    if not path or not path.is_file():
        raise HTTPException(404, "There is no such file.")
    return FileResponse(path, media_type=media_type)
