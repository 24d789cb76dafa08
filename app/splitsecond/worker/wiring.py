"""Connects the worker's parts, around any backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.quantities import Clock
from splitsecond.worker.backend import Backend, Projector, Vocabulary
from splitsecond.worker.input_processor import InputProcessor
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.kv_cache.manager import KVCacheManager
from splitsecond.worker.kv_cache.offload_policy import OffloadPolicy
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.output.partial_calls import PartialCalls
from splitsecond.worker.prompt.images import ImageCache
from splitsecond.worker.prompt.option_resolver import OptionResolver
from splitsecond.worker.prompt.preprocess_pool import SubmitWork
from splitsecond.worker.prompt.preprocessor import Preprocessor
from splitsecond.worker.prompt.prompt_builder import PromptBuilder
from splitsecond.worker.prompt.unsent_prompts import UnsentPrompts
from splitsecond.worker.scheduler.admission import Admission
from splitsecond.worker.scheduler.image_prefill import ImagePrefill
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.read_ahead import ReadAheadRunner
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.spec_decode.draft_model_proposer import DraftModel, DraftModelProposer
from splitsecond.worker.spec_decode.ngram_proposer import NgramProposer
from splitsecond.worker.spec_decode.speculative_decoder import Proposer, SpeculativeDecoder
from splitsecond.worker.spec_decode.step_costs import StepCosts
from splitsecond.worker.structured.compiler import GrammarCompiler
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadPolicy


@dataclass(frozen=True)
class Loaded:
    """A model that is ready, and what is known of its costs."""

    info: ModelInfo
    backend: Backend
    vocabulary: Vocabulary
    prompts: PromptBuilder
    threads: ThreadPolicy
    speed: PrefillCostModel
    costs: StepCosts
    cpu_clock: Clock
    report_interval_ns: int = 0
    draft_model: DraftModel | None = None
    projector: Projector | None = None


@dataclass(frozen=True)
class Worker:
    intake: InputProcessor
    loop: DecodeLoop


def wire(
    loaded: Loaded,
    choices: OptionResolver,
    parking: HostCache,
    log: Callable[[str], None],
    defer: SubmitWork,
    clock: Clock,
) -> Worker:
    backend, vocabulary, threads, speed = (
        loaded.backend,
        loaded.vocabulary,
        loaded.threads,
        loaded.speed,
    )
    waitlist = RequestQueue(clock)
    keeper = KVCacheManager(
        backend, vocabulary, parking, OffloadPolicy(choices.cache, log), speed, clock
    )
    speculator = SpeculativeDecoder(_kinds_of_guess(loaded), loaded.costs, clock)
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
    roster = Scheduler(admission, keeper, waitlist, clock)
    read_ahead = ReadAheadRunner(backend, keeper, waitlist, threads, speed)
    looking = ImagePrefill(roster, waitlist, threads, clock) if loaded.projector else None
    loop = DecodeLoop(
        roster, keeper, waitlist, read_ahead, looking, speculator, threads, speed, clock
    )
    preparation = _preparation(loaded, choices, clock)
    unsent = UnsentPrompts(preparation, loop)
    intake = InputProcessor(
        loaded.info, preparation, loop, loaded.draft_model, defer, clock, unsent
    )
    return Worker(intake, loop)


def _preparation(loaded: Loaded, choices: OptionResolver, clock: Clock) -> Preprocessor:
    prompts, vocabulary = loaded.prompts, loaded.vocabulary
    compiler = GrammarCompiler(vocabulary, prompts.dialect.form)
    gallery = ImageCache(loaded.projector) if loaded.projector else None
    cut_calls = PartialCalls(compiler.form)
    return Preprocessor(
        prompts, vocabulary, compiler, cut_calls, gallery, choices, loaded.info.context, clock
    )


def _kinds_of_guess(loaded: Loaded) -> Sequence[Callable[[], Proposer]]:
    if loaded.backend.memory == "recurrent":  # it could not take a wrong guess back
        return []
    if model := loaded.draft_model:
        return [NgramProposer, lambda: DraftModelProposer(model)]
    return [NgramProposer]
