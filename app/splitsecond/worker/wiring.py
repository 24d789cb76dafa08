"""Connects the worker's parts, around any backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.admission import Admission
from splitsecond.worker.backend import Backend, Projector, Vocabulary
from splitsecond.worker.cache.keeper import Keeper
from splitsecond.worker.cache.parking import Parking
from splitsecond.worker.cache.thrift import Thrift
from splitsecond.worker.calls.resuming import CutCalls
from splitsecond.worker.choices import Choices
from splitsecond.worker.constraints.compiler import Compiler
from splitsecond.worker.deferring import Defer
from splitsecond.worker.drafts.costs import StepCosts
from splitsecond.worker.drafts.lookup import Lookup
from splitsecond.worker.drafts.model import DraftModel, ModelGuesser
from splitsecond.worker.drafts.speculator import Guesser, Speculator
from splitsecond.worker.intake import Intake
from splitsecond.worker.looking import Looking
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.pictures import Gallery
from splitsecond.worker.preparation import Preparation
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.read_ahead import ReadAhead
from splitsecond.worker.roster import Roster
from splitsecond.worker.speed import ReadingSpeed
from splitsecond.worker.threads import ThreadPolicy
from splitsecond.worker.unsent import UnsentDrafts
from splitsecond.worker.waitlist import Waitlist


@dataclass(frozen=True)
class Loaded:
    """A model that is ready, and what is known of its costs."""

    info: ModelInfo
    backend: Backend
    vocabulary: Vocabulary
    prompts: PromptBuilder
    threads: ThreadPolicy
    speed: ReadingSpeed
    costs: StepCosts
    cpu_clock: Clock
    report_interval_ns: int = 0
    draft_model: DraftModel | None = None
    projector: Projector | None = None


@dataclass(frozen=True)
class Worker:
    intake: Intake
    loop: DecodeLoop


def wire(
    loaded: Loaded,
    choices: Choices,
    parking: Parking,
    log: Callable[[str], None],
    defer: Defer,
    clock: Clock,
) -> Worker:
    backend, vocabulary, threads, speed = (
        loaded.backend,
        loaded.vocabulary,
        loaded.threads,
        loaded.speed,
    )
    waitlist = Waitlist(clock)
    keeper = Keeper(backend, vocabulary, parking, Thrift(choices.cache, log), speed, clock)
    speculator = Speculator(_kinds_of_guess(loaded), loaded.costs, clock)
    admission = Admission(
        backend,
        vocabulary,
        keeper,
        speculator,
        waitlist,
        loaded.info,
        threads,
        loaded.report_interval_ns,
        clock,
        loaded.cpu_clock,
    )
    roster = Roster(admission, keeper, waitlist, clock)
    read_ahead = ReadAhead(backend, keeper, waitlist, threads, speed)
    looking = Looking(roster, waitlist, threads, clock) if loaded.projector else None
    loop = DecodeLoop(
        roster, keeper, waitlist, read_ahead, looking, speculator, threads, speed, clock
    )
    preparation = _preparation(loaded, choices, clock)
    unsent = UnsentDrafts(preparation, loop)
    intake = Intake(loaded.info, preparation, loop, loaded.draft_model, defer, clock, unsent)
    return Worker(intake, loop)


def _preparation(loaded: Loaded, choices: Choices, clock: Clock) -> Preparation:
    prompts, vocabulary = loaded.prompts, loaded.vocabulary
    compiler = Compiler(vocabulary, prompts.dialect.form)
    gallery = Gallery(loaded.projector) if loaded.projector else None
    cut_calls = CutCalls(compiler.form)
    return Preparation(
        prompts, vocabulary, compiler, cut_calls, gallery, choices, loaded.info.context, clock
    )


def _kinds_of_guess(loaded: Loaded) -> Sequence[Callable[[], Guesser]]:
    if loaded.backend.memory == "running":  # it could not take a wrong guess back
        return []
    if model := loaded.draft_model:
        return [Lookup, lambda: ModelGuesser(model)]
    return [Lookup]
