"""Choosing among models while the server runs: listing, pulling, loading and unloading them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from splitsecond.errors import PlainError, RefusalError
from splitsecond.models.catalogue import Catalogue, CatalogueEntry
from splitsecond.models.last_pick import Picked, forget_pick, read_pick, write_pick
from splitsecond.models.model_task import ModelTask
from splitsecond.models.obtain import at_hand, obtain
from splitsecond.models.source import Repository, identify
from splitsecond.protocol.status import OnLoading, Unloaded
from splitsecond.settings import EngineSettings, ModelChoice, Settings

log = logging.getLogger(__name__)


class ModelHost(Protocol):
    """An engine whose model can be changed."""

    async def switch(
        self, model: ModelChoice, settings: EngineSettings, on_progress: OnLoading
    ) -> None:
        """Returns once it is active. After a `PlainError` or a cancellation, the old one serves."""

    async def unload(self, state: Unloaded) -> None:
        """Once the replies under way have ended. The next request loads it again."""


class ModelBusyError(RefusalError):
    pass


class ModelManager:
    def __init__(self, host: ModelHost, catalogue: Catalogue, settings: Settings) -> None:
        self.choice = settings.model  # the one in use
        self.pulling: ModelTask | None = None  # the latest of each
        self.loading: ModelTask | None = None
        self.notice: str | None = None  # why the model that was last picked is not in use
        self._host, self._catalogue, self._settings = host, catalogue, settings
        self._known = [settings.model]  # they may lie outside the models' folder

    @property
    def is_busy(self) -> bool:
        return any(task and task.progress for task in (self.pulling, self.loading))

    async def entries(self) -> list[tuple[CatalogueEntry, bool]]:
        """Each with whether it is the one in use."""
        entries = await self._catalogue.entries(self._known)
        path = _real_path(self.choice)
        first = self._settings.model
        if first.chat_template:  # so its file need have none
            own = _real_path(first)
            entries = [_unblamed(entry) if entry.path == own else entry for entry in entries]
        return [(entry, entry.path == path) for entry in entries]

    def pull(self, name: str, quant: str | None = None) -> ModelTask:
        self.pulling = self._begin(self.pulling, "pulled", name, quant, self._pull)
        return self.pulling

    def load(self, name: str, quant: str | None = None) -> ModelTask:
        """It is pulled first, if need be."""
        self.loading = self._begin(self.loading, "loaded", name, quant, self._load)
        return self.loading

    async def unload(self, state: Unloaded) -> None:
        _require_ended(self.loading, "loaded")
        await self._host.unload(state)

    async def recall(self) -> None:
        """At the start, if no model was named. It downloads nothing."""
        if not (self._settings.recalls_model and (pick := read_pick(self._settings.data_dir))):
            return
        choice = ModelChoice(pick.model, pick.quant, self._settings.model.models_dir)
        try:
            if not _real_path(choice):
                forget_pick(self._settings.data_dir)  # or every start would tell of it
                raise PlainError("Its file has gone.")
            await self._load(choice, lambda _progress: None)
        except PlainError as error:
            self.notice = (
                f"{pick.model} was picked last, but cannot be loaded, so "
                f"{self._settings.model.name} stands in. {error}"
            )
            log.warning("%s", self.notice)

    async def run(self) -> None:
        """Until it is cancelled, which ends the errands too."""
        try:
            await asyncio.Future()
        finally:
            errands = filter(None, (self.pulling, self.loading))
            await asyncio.gather(*(task.cancel() for task in errands))

    def _begin(
        self,
        before: ModelTask | None,
        verb: str,
        name: str,
        quant: str | None,
        work: Callable[[ModelChoice, OnLoading], Awaitable[None]],
    ) -> ModelTask:
        _require_ended(before, verb)
        choice = ModelChoice(name.strip(), quant and quant.lower(), self._settings.model.models_dir)
        return ModelTask(choice.name, partial(work, _plainly(choice)))

    async def _pull(self, choice: ModelChoice, on_progress: OnLoading) -> None:
        await obtain(choice, on_progress)
        self._keep_listed(choice)

    def _keep_listed(self, choice: ModelChoice) -> None:
        if choice not in self._known:
            self._known.append(choice)

    async def _load(self, choice: ModelChoice, on_progress: OnLoading) -> None:
        await obtain(choice, on_progress)
        first = self._settings.model  # it has its own draft model, projector and template
        model = first if _real_path(first) == _real_path(choice) else choice
        await self._host.switch(model, self._settings.with_model(model).engine, on_progress)
        self.choice, self.notice = model, None
        self._keep_listed(choice)
        write_pick(self._settings.data_dir, Picked(choice.name, choice.quant))


def _unblamed(entry: CatalogueEntry) -> CatalogueEntry:
    return replace(entry, about=replace(entry.about, problem=None))


def _require_ended(task: ModelTask | None, verb: str) -> None:
    if task and task.progress:
        raise ModelBusyError(f"{task.name} is being {verb}. Wait for that, or cancel it.")


def _plainly(choice: ModelChoice) -> ModelChoice:
    """So that it means the same from any folder, and its quantisation can be changed."""
    try:
        source = identify(choice)
    except PlainError as error:
        raise RefusalError(str(error)) from error
    except (OSError, RuntimeError, ValueError) as error:  # too long, or an unknown ~user
        raise RefusalError(f"That cannot be a model's name: {error}") from error
    if isinstance(source, Repository):
        return replace(choice, name=source.id, quant=source.quant)
    return replace(choice, name=str(source.path))


def _real_path(choice: ModelChoice) -> Path | None:
    with suppress(PlainError):
        return (path := at_hand(choice)) and path.resolve()
    return None
