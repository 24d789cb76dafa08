"""The ASGI application: routes behind guards."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from splitsecond.settings import ServerSettings
from splitsecond.web.guards import SiteGuard
from splitsecond.web.routes import ChatRoutes
from splitsecond.web.services import Services
from splitsecond.web.sign_in import TokenGuard
from splitsecond.web.templating import asset_folder


def create_app(services: Services, settings: ServerSettings) -> ASGIApp:
    static = Mount("/static", StaticFiles(directory=asset_folder("static")))
    app: ASGIApp = Starlette(routes=[*ChatRoutes(services).table(), static])
    if settings.token:
        app = TokenGuard(app, settings.token, services.templates)
    return SiteGuard(app, settings)
