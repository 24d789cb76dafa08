"""Choosing a model: the picker's dialog, and the same for programs, who wait for the outcome."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from splitsecond.models.catalogue import CatalogueEntry
from splitsecond.models.model_manager import ModelBusyError, ModelManager
from splitsecond.models.model_task import ModelTask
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
        model_manager = self._model_manager
        entries = [self._document(*entry) for entry in await model_manager.entries()]
        errands = {
            "load": _progress(model_manager.loading),
            "pull": _progress(model_manager.pulling),
        }
        return JSONResponse({"data": entries, **errands})

    async def act(self, request: Request) -> Response:
        if task := await self._begin(request):
            await task.outcome()
        return await self.listing(request)

    async def dialog(self, request: Request) -> Response:
        model_manager, services = self._model_manager, self.services
        entries = await model_manager.entries()
        values = {
            "model_manager": model_manager,
            "entries": entries,
            "status": services.engine.status,
        }
        return HTMLResponse(services.templates.render("dialogs/models", **values))

    async def begin(self, request: Request) -> Response:
        try:
            await self._begin(request)
        except HTTPException as error:  # the page reads plain errors, not the API's
            raise HTTPException(error.status_code, error.detail) from error
        return Response(status_code=204)

    async def _begin(self, request: Request) -> ModelTask | None:
        model_manager, action = self._model_manager, request.url.path.rpartition("/")[2]
        if action == "cancel":
            is_load = (await read(request, Cancelling)).what == "load"
            if task := model_manager.loading if is_load else model_manager.pulling:
                await task.cancel()
            return None
        asked = await (_unloading(request) if action == "unload" else read(request, Naming))
        try:
            if self.services.lab_runner.progress:
                raise ModelBusyError("This would disturb the lab's run. Stop that, or wait.")
            if isinstance(asked, Naming):
                return (model_manager.load if action == "load" else model_manager.pull)(
                    asked.model, asked.quant
                )
            await model_manager.unload(asked.state)
        except ModelBusyError as error:
            raise HTTPException(409, str(error)) from error
        return None

    @property
    def _model_manager(self) -> ModelManager:
        if not self.services.model_manager:
            raise HTTPException(404, "Models cannot be chosen with --remote, --replay or --booth.")
        return self.services.model_manager

    def _document(self, entry: CatalogueEntry, is_in_use: bool) -> dict[str, object]:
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


def _progress(task: ModelTask | None) -> dict[str, object] | None:
    if not (task and (progress := task.progress)):
        return None
    return {"model": task.name, "activity": progress.activity, "fraction": progress.fraction}
