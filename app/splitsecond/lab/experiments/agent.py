"""A coding agent's session over HTTP, on each protocol, with or without another server."""

import random
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from splitsecond.errors import PlainError
from splitsecond.lab.benchmark_client import BenchmarkClient
from splitsecond.lab.context import ExperimentContext
from splitsecond.lab.experiment import Experiment, ServerAddress, some_of
from splitsecond.lab.experiments.agent_report import PROTOCOLS, agent_report, case_name
from splitsecond.lab.experiments.agent_script import (
    ROUND_TOKENS,
    TOOLS,
    TOOLS_TOKENS,
    AgentStep,
    session,
)
from splitsecond.lab.report import Report
from splitsecond.lab.run import OURS, THEIRS, Label, LabRun
from splitsecond.lab.texts import Texts
from splitsecond.protocol.request import Message, RoutedRequest, new_id
from splitsecond.protocol.sampling_params import SamplingParams

_ONE_TOKEN = SamplingParams(temperature=0, max_tokens=1)
_WARM_UP = AgentStep("warm-up", ("Be brief.",), (Message("user", "Hi"),), TOOLS)


class Agent(Experiment):
    name = "agent"
    question = "Is a coding agent's prompt reused, and how long does it wait?"

    url: ServerAddress | None = Field(None, title="Another server's address, if any")
    their_model: str | None = Field(None, title="Its model, if it has several")
    protocols: Annotated[tuple[str, ...], some_of(PROTOCOLS)] = Field(
        tuple(PROTOCOLS), title="Protocols", min_length=1
    )
    billing: Literal["messages", "all", "none"] = Field(
        "messages", title="Protocols with the billing block"
    )
    sessions: int = Field(2, ge=1, le=1000, title="Sessions")
    rounds: int = Field(10, ge=1, le=1000, title="Calls in each")
    system_tokens: int = Field(2000, ge=64, le=2**17, title="System prompt tokens")

    async def measure(self, ctx: ExperimentContext) -> None:
        launches = (
            {THEIRS: ctx.launcher.other_server(self.url, self.their_model)} if self.url else {}
        )
        clients = {}
        for side, launch in (launches | {OURS: ctx.launcher.own_server()}).items():
            clients[side] = await ctx.open_client(side, launch)
            clients[side].require_room(
                self.system_tokens + TOOLS_TOKENS + self.rounds * ROUND_TOKENS
            )
        sizer = await clients[OURS].measure_sizer(Texts(random.Random(ctx.run.seed)), OURS)
        served = await self._warm_up(ctx.run, clients)
        done = 0
        total = self.sessions * sum(map(len, served.values())) * (2 * self.rounds + 2)
        for number in range(self.sessions):
            seed = ctx.rng.getrandbits(64)
            for protocol, sides in served.items():
                steps = list(
                    session(
                        seed,
                        ctx.texts.salt(),
                        sizer,
                        tokens=self.system_tokens,
                        rounds=self.rounds,
                        has_block=protocol in self._with_block,
                    )
                )
                for side in sides if number % 2 else reversed(sides):
                    await ctx.cool_down()
                    for step in steps:
                        await ctx.report_progress(done, total)
                        await _ask(clients[side], Label(side, protocol, number), step)
                        done += 1

    async def _warm_up(
        self, run: LabRun, clients: dict[str, BenchmarkClient]
    ) -> dict[str, list[str]]:
        """Return the sides that serve each protocol. A server's first tools may cost it extra."""
        served: dict[str, list[str]] = {}
        for protocol in self.protocols:
            for side, client in clients.items():
                try:
                    await _ask(client, Label(side, protocol), _WARM_UP)
                    served.setdefault(protocol, []).append(side)
                except PlainError as error:
                    run.not_started[case_name(protocol, side)] = str(error)
        if not served:
            raise PlainError(next(iter(run.not_started.values())))
        return served

    @property
    def _with_block(self) -> list[str]:
        return [protocol for protocol in self.protocols if self.billing in (protocol, "all")]

    def report(self, run: LabRun) -> Report:
        return agent_report(run, self.protocols, self._with_block, self.rounds)


async def _ask(client: BenchmarkClient, label: Label, step: AgentStep) -> None:
    # Only Messages has system blocks. A gateway joins them for the other protocols.
    system = step.system if label.setting == "messages" else ("\n".join(step.system),)
    messages = (*(Message("system", text) for text in system), *step.turns)
    route = PROTOCOLS[str(label.setting)]
    request = RoutedRequest(new_id(), None, messages, _ONE_TOKEN, tools=step.tools, route=route)
    sample = await client.send(replace(label, role=step.role), request)
    if sample.error:
        raise PlainError(sample.error)
