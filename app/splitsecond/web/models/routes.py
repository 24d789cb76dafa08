"""Choosing a model: the picker's dialog, and the same for programs, who wait for the outcome."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from splitsecond.models.catalogue import Entry
from splitsecond.models.model_manager import BusyError, Picker
from splitsecond.models.model_task import Errand
from splitsecond.protocol.status import Ready, Unloaded
from splitsecond.web.api.fields import Fields, read
from splitsecond.web.http import JSONResponse
from splitsecond.web.services import Services

ACTIONS = ("load", "pull", "unload", "cancel")


class Naming(Fields):
    model: Annotated[str, Field(min_length=1, max_length=4096)]
    quant: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] | None = None


class Unloading(Fields):
    state: Unloaded = "cold"


class Cancelling(Fields):
    what: Literal["load", "pull"]


@dataclass(frozen=True)
class ModelRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/models", self.listing),
            Route("/parts/models", self.dialog),
            *(Route(f"/models/{name}", self.act, methods=["POST"]) for name in ACTIONS),
            *(Route(f"/parts/models/{name}", self.begin, methods=["POST"]) for name in ACTIONS),
        ]

    async def listing(self, request: Request) -> Response:
        picker = self._picker
        entries = [self._document(*entry) for entry in await picker.entries()]
        errands = {"load": _progress(picker.loading), "pull": _progress(picker.pulling)}
        return JSONResponse({"data": entries, **errands})

    async def act(self, request: Request) -> Response:
        if errand := await self._begin(request):
            await errand.outcome()
        return await self.listing(request)

    async def dialog(self, request: Request) -> Response:
        picker, services = self._picker, self.services
        entries = await picker.entries()
        values = {"picker": picker, "entries": entries, "status": services.engine.status}
        return HTMLResponse(services.templates.render("dialogs/models", **values))

    async def begin(self, request: Request) -> Response:
        try:
            await self._begin(request)
        except HTTPException as error:  # the page reads plain errors, not the API's
            raise HTTPException(error.status_code, error.detail) from error
        return Response(status_code=204)

    async def _begin(self, request: Request) -> Errand | None:
        picker, action = self._picker, request.url.path.rpartition("/")[2]
        if action == "cancel":
            is_load = (await read(request, Cancelling)).what == "load"
            if errand := picker.loading if is_load else picker.pulling:
                await errand.cancel()
            return None
        asked = await (_unloading(request) if action == "unload" else read(request, Naming))
        try:
            if self.services.laboratory.progress:
                raise BusyError("This would disturb the lab's run. Stop that, or wait.")
            if isinstance(asked, Naming):
                return (picker.load if action == "load" else picker.pull)(asked.model, asked.quant)
            await picker.unload(asked.state)
        except BusyError as error:
            raise HTTPException(409, str(error)) from error
        return None

    @property
    def _picker(self) -> Picker:
        if not self.services.picker:
            raise HTTPException(404, "Models cannot be chosen with --remote, --replay or --booth.")
        return self.services.picker

    def _document(self, entry: Entry, is_in_use: bool) -> dict[str, object]:
        about, status = entry.about, self.services.engine.status
        return {
            "id": entry.id,
            "name": about.name,
            "quant": about.quant,
            "bytes": entry.size_bytes,
            "context": about.context,
            "abilities": entry.abilities,
            "in_use": is_in_use,
            "state": status.state if is_in_use and isinstance(status, Ready) else "cold",
            "problem": about.problem,
        }


async def _unloading(request: Request) -> Unloading:
    has_body = int(request.headers.get("content-length", "transfer-encoding" in request.headers))
    return await read(request, Unloading) if has_body else Unloading()


def _progress(errand: Errand | None) -> dict[str, object] | None:
    if not (errand and (progress := errand.progress)):
        return None
    return {"model": errand.name, "activity": progress.activity, "fraction": progress.fraction}
