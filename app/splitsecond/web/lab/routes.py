"""The lab's pages: starting a run, watching it, comparing two, and downloading one."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args, get_origin

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from splitsecond.errors import PlainError
from splitsecond.lab.experiment import NUMBER_TYPES, Experiment
from splitsecond.lab.experiments import EXPERIMENTS
from splitsecond.lab.results import compared, differences, experiment_of, report_of
from splitsecond.lab.run import LabRun
from splitsecond.protocol.status import Replaying
from splitsecond.web.http import download_headers, read_form
from splitsecond.web.lab.views import MEDIA_TYPES, drawn_report, exported, run_parts
from splitsecond.web.services import Services
from splitsecond.web.sockets import ignore_messages, run_until_closed, send_frame
from splitsecond.web.templating import SentParts


@dataclass(frozen=True)
class LabRoutes:
    services: Services

    def table(self) -> list[BaseRoute]:
        return [
            Route("/lab", self.home),
            Route("/lab", self.start, methods=["POST"]),
            Route("/lab/compare", self.compare),
            Route("/lab/runs/{id:id}", self.run),
            *(Route(f"/lab/runs/{{id:id}}.{s}", partial(self.download, s)) for s in MEDIA_TYPES),
            Route("/parts/lab/{id:id}/stop", self.stop, methods=["POST"]),
            Route("/parts/lab/{id:id}/delete", self.delete, methods=["POST"]),
            WebSocketRoute("/parts/lab/{id:id}/socket", self.socket),
        ]

    async def home(self, request: Request) -> Response:
        if run_id := request.query_params.get("like"):
            run = self._find_run(run_id)
            return await self._home(run.lab, run.plan)
        return await self._home()

    async def start(self, request: Request) -> Response:
        typed = {key: value for key, value in (await read_form(request)).items() if value.strip()}
        name = typed.pop("lab", "")
        if name not in EXPERIMENTS:
            raise HTTPException(400, f"Name one of these as lab: {', '.join(EXPERIMENTS)}.")
        try:
            if isinstance(self.services.engine.status, Replaying):
                raise PlainError("No model is running, and recordings cannot be measured.")
            if self.services.model_manager and self.services.model_manager.is_busy:
                raise PlainError("A model is being pulled or loaded, which would disturb the run.")
            run = await self.services.lab_runner.accept(EXPERIMENTS[name].of(typed))
        except PlainError as error:
            return await self._home(name, typed, str(error))
        return RedirectResponse(f"/lab/runs/{run.id}", 303)

    async def run(self, request: Request) -> Response:
        run = self._requested_run(request)
        templates = self.services.templates
        progress = self.services.lab_runner.progress_of(run)
        parts = run_parts(templates, run, progress)
        html = templates.render(
            "lab/run", run=run, experiment=experiment_of(run), parts=parts, progress=progress
        )
        return HTMLResponse(html)

    async def compare(self, request: Request) -> Response:
        names = request.query_params.getlist("run")
        if len(names) != 2:
            return await self._home(problem="Tick two runs to compare them.")
        runs = sorted(map(self._find_run, names), key=lambda run: run.started_at)
        templates = self.services.templates
        reports = [(run, drawn_report(templates, report_of(run))) for run in runs]
        html = templates.render(
            "lab/compare",
            sides=dict(zip("AB", reports, strict=True)),
            results=drawn_report(templates, compared(*runs)),
            differences=differences(*runs),
        )
        return HTMLResponse(html)

    async def download(self, suffix: str, request: Request) -> Response:
        run = self._requested_run(request)
        content = exported(self.services.templates, run, suffix)
        headers = download_headers(f"{run.lab}-{run.id}.{suffix}")
        return Response(content, 200, headers, MEDIA_TYPES[suffix])

    async def stop(self, request: Request) -> Response:
        run = self._requested_run(request)
        if self.services.lab_runner.progress_of(run):
            await self.services.lab_runner.stop()
        return RedirectResponse(f"/lab/runs/{run.id}", 303)

    async def delete(self, request: Request) -> Response:
        await self.services.lab_runner.remove(self._requested_run(request))
        return RedirectResponse("/lab", 303)

    async def socket(self, websocket: WebSocket) -> None:
        run = self._requested_run(websocket)
        lab_runner = self.services.lab_runner
        drawn = SentParts()

        async def draw() -> None:
            async for progress in lab_runner.changes.follow(lambda: lab_runner.progress_of(run)):
                parts = run_parts(self.services.templates, run, progress)
                await send_frame(websocket, content=drawn.swaps_to(parts))
                if not progress:
                    return

        await websocket.accept()
        lab_runner.watchers += 1
        try:
            await run_until_closed(draw(), ignore_messages(websocket))
        finally:
            lab_runner.watchers -= 1

    def _requested_run(self, request: HTTPConnection) -> LabRun:
        return self._find_run(request.path_params["id"])

    def _find_run(self, name: str) -> LabRun:
        if not (run := self.services.lab_runner.find(name)):
            raise HTTPException(404, "There is no such run.")
        return run

    async def _home(
        self, tried: str = "", typed: Mapping[str, object] = {}, problem: str = ""
    ) -> Response:
        lab_runner = self.services.lab_runner
        runs, unreadable = await asyncio.to_thread(lab_runner.run_store.load_all)
        html = self.services.templates.render(
            "lab/home",
            status=self.services.engine.status,
            forms=[
                (experiment, list(_form_fields(experiment, typed if name == tried else {})))
                for name, experiment in EXPERIMENTS.items()
            ],
            tried=tried,
            problem=problem,
            runs=runs,
            unreadable=unreadable,
            under_way=lab_runner.latest if lab_runner.progress else None,
        )
        return HTMLResponse(html, 400 if problem else 200)


@dataclass(frozen=True)
class FormField:
    name: str
    title: str
    value: str
    options: tuple[str, ...]
    kind: str  # This is "number", "text" or "lines".
    is_required: bool


def _form_fields(experiment: type[Experiment], chosen: Mapping[str, object]) -> Iterator[FormField]:
    """Yield a field for each choice. It holds what was chosen before, or else the default."""
    for name, field in experiment.model_fields.items():
        value = chosen.get(name, None if field.is_required() else field.default)
        kind = "number" if field.annotation in NUMBER_TYPES else "text"
        if name == "arm":
            kind = "lines"
        if isinstance(value, tuple | list):
            value = ("\n" if kind == "lines" else ", ").join(map(str, value))
        text = "" if value is None else str(value)
        options = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        yield FormField(name, field.title or name, text, options, kind, field.is_required())
