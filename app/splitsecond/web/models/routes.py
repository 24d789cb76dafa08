"""The routes that choose a model. The page's routes return at once, and the API's wait."""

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
from splitsecond.web.api.fields import ApiModel, parse_body
from splitsecond.web.http import JSONResponse
from splitsecond.web.services import Services

ACTIONS = ("load", "pull", "unload", "cancel")


class ModelBody(ApiModel):
    model: Annotated[str, Field(min_length=1, max_length=4096)]
    quant: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] | None = None


class UnloadBody(ApiModel):
    state: Unloaded = "cold"


class CancelBody(ApiModel):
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
        manager = self._model_manager
        entries = [
            self._document(*entry) for entry in await manager.entries(self.services.engine.status)
        ]
        tasks = {"load": _progress(manager.loading), "pull": _progress(manager.pulling)}
        return JSONResponse({"data": entries, **tasks})

    async def act(self, request: Request) -> Response:
        if task := await self._start_action(request):
            await task.outcome()
        return await self.listing(request)

    async def dialog(self, request: Request) -> Response:
        manager = self._model_manager
        entries = await manager.entries(self.services.engine.status)
        status = self.services.engine.status
        values = {"model_manager": manager, "entries": entries, "status": status}
        return HTMLResponse(self.services.templates.render("dialogs/models", **values))

    async def begin(self, request: Request) -> Response:
        try:
            await self._start_action(request)
        # The page expects a plain error, not one in the API's format.
        except HTTPException as error:
            raise HTTPException(error.status_code, error.detail) from error
        return Response(status_code=204)

    async def _start_action(self, request: Request) -> ModelTask | None:
        manager = self._model_manager
        action = request.url.path.rpartition("/")[2]
        if action == "cancel":
            what = (await parse_body(request, CancelBody)).what
            task = manager.loading if what == "load" else manager.pulling
            if task:
                await task.cancel()
            return None
        body = await (
            _read_unload_body(request) if action == "unload" else parse_body(request, ModelBody)
        )
        try:
            if self.services.lab_runner.progress:
                raise ModelBusyError("This would disturb the lab's run. Stop that, or wait.")
            if isinstance(body, ModelBody):
                start = manager.load if action == "load" else manager.pull
                return start(body.model, body.quant)
            await manager.unload(body.state)
        except ModelBusyError as error:
            raise HTTPException(409, str(error)) from error
        return None

    @property
    def _model_manager(self) -> ModelManager:
        if not self.services.model_manager or self.services.is_booth:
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


async def _read_unload_body(request: Request) -> UnloadBody:
    length = request.headers.get("content-length")
    has_body = "transfer-encoding" in request.headers if length is None else int(length) != 0
    return await parse_body(request, UnloadBody) if has_body else UnloadBody()


def _progress(task: ModelTask | None) -> dict[str, object] | None:
    if not (task and task.progress):
        return None
    progress = task.progress
    return {"model": task.name, "activity": progress.activity, "fraction": progress.fraction}
