"""Connects the worker's parts, around any backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, Projector, Vocabulary
from splitsecond.worker.input_processor import Intake
from splitsecond.worker.kv_cache.host_cache import Parking
from splitsecond.worker.kv_cache.manager import Keeper
from splitsecond.worker.kv_cache.offload_policy import Thrift
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.output.partial_calls import CutCalls
from splitsecond.worker.prompt.images import Gallery
from splitsecond.worker.prompt.option_resolver import Choices
from splitsecond.worker.prompt.preprocess_pool import Defer
from splitsecond.worker.prompt.preprocessor import Preparation
from splitsecond.worker.prompt.prompt_builder import PromptBuilder
from splitsecond.worker.prompt.unsent_prompts import UnsentDrafts
from splitsecond.worker.scheduler.admission import Admission
from splitsecond.worker.scheduler.image_prefill import Looking
from splitsecond.worker.scheduler.queue import Waitlist
from splitsecond.worker.scheduler.read_ahead import ReadAhead
from splitsecond.worker.scheduler.scheduler import Roster
from splitsecond.worker.spec_decode.draft_model_proposer import DraftModel, ModelGuesser
from splitsecond.worker.spec_decode.ngram_proposer import Lookup
from splitsecond.worker.spec_decode.speculative_decoder import Guesser, Speculator
from splitsecond.worker.spec_decode.step_costs import StepCosts
from splitsecond.worker.structured.compiler import Compiler
from splitsecond.worker.tuning.prefill_cost_model import ReadingSpeed
from splitsecond.worker.tuning.threads import ThreadPolicy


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
