"""The list of installed models, in a form that both OpenAI's and Anthropic's clients read."""

from dataclasses import dataclass
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from splitsecond.models.catalogue import CatalogueEntry
from splitsecond.protocol.model import Abilities
from splitsecond.protocol.status import Failed, Loading, Ready
from splitsecond.validation import quoted
from splitsecond.web.api.errors import ApiError
from splitsecond.web.api.generation import JsonObject
from splitsecond.web.api.generation_response import NO_MODEL
from splitsecond.web.api.model_switching import may_switch
from splitsecond.web.http import JSONResponse
from splitsecond.web.services import Services


class _Listed(NamedTuple):
    card: JsonObject
    entry: CatalogueEntry | None

    def is_named(self, name: str) -> bool:
        is_id = self.card["id"].casefold() == name.casefold()
        return is_id or bool(self.entry and self.entry.is_named(name))


@dataclass(frozen=True)
class ModelListRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [Route("/v1/models", self.listing), Route("/v1/models/{name:path}", self.retrieve)]

    async def listing(self, http: Request) -> Response:
        cards = [model.card for model in await self._models(http)]
        page = {"has_more": False, "first_id": cards[0]["id"], "last_id": cards[-1]["id"]}
        return JSONResponse({"object": "list", "data": cards, **page})

    async def retrieve(self, http: Request) -> Response:
        name = http.path_params["name"]
        for model in await self._models(http):
            if model.is_named(name):
                return JSONResponse(model.card)
        reason = f"No model here is named {quoted(name)}. /v1/models lists them."
        raise ApiError(404, reason, param="model", code="model_not_found")

    async def _models(self, http: Request) -> list[_Listed]:
        """Return the loaded model, and then those that this caller could have loaded."""
        manager = self.services.model_manager
        self._ready()
        entries = await manager.alternatives() if manager else []
        status = self._ready()  # It may have changed while the files were read.
        model = status.model
        path = manager and manager.path_in_use
        own = next((entry for entry in entries if entry.path == path), None)
        own_id = own.shortest_name(entries) if own else model.name
        card = self._card(own_id, model.name, model.quant, status.abilities, model.context)
        models = [_Listed(card, own)]
        for entry in entries if may_switch(self.services, http) else ():
            about = entry.about
            if entry is not own and not about.problem:
                model_id = entry.shortest_name(entries)
                card = self._card(model_id, about.name, about.quant, about.abilities)
                models.append(_Listed(card, entry))
        return models

    def _card(
        self,
        model_id: str,
        name: str,
        quant: str | None,
        abilities: Abilities,
        context: int | None = None,  # It depends on the free memory, so only a load tells it.
    ) -> JsonObject:
        now = self.services.chats.calendar().replace(microsecond=0)
        return {
            "id": model_id,
            "object": "model",
            "created": int(now.timestamp()),
            "owned_by": "splitsecond",
            "meta": {"n_ctx": context, "ftype": quant, "abilities": abilities},
            # The remaining keys are Anthropic's.
            "type": "model",
            "display_name": name,
            "created_at": now.isoformat(),
            "lifecycle": "active",
            "max_input_tokens": context,
        }

    def _ready(self) -> Ready:
        match self.services.engine.status:
            case Ready() as status:
                return status
            case Loading(activity):
                reason = f"The model is not ready yet: {activity}."
                raise ApiError(503, reason, headers={"Retry-After": "1"})
            case Failed(error):
                raise ApiError(503, error)
        raise ApiError(503, NO_MODEL)
