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
from splitsecond.worker.scheduler.image_prefill import ImagePrefill
from splitsecond.worker.scheduler.queue import RequestQueue
from splitsecond.worker.scheduler.read_ahead import ReadAheadRunner
from splitsecond.worker.scheduler.scheduler import Scheduler
from splitsecond.worker.scheduler.sequence import SequenceConfig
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
    prefill_costs: PrefillCostModel
    costs: StepCosts
    cpu_clock: Clock
    report_interval_ns: int = 0
    draft_model: DraftModel | None = None
    projector: Projector | None = None


@dataclass(frozen=True)
class Worker:
    input_processor: InputProcessor
    loop: DecodeLoop


def wire(
    loaded: Loaded,
    option_resolver: OptionResolver,
    host_cache: HostCache,
    log: Callable[[str], None],
    submit_work: SubmitWork,
    clock: Clock,
) -> Worker:
    backend, vocabulary, threads, prefill_costs = (
        loaded.backend,
        loaded.vocabulary,
        loaded.threads,
        loaded.prefill_costs,
    )
    queue = RequestQueue(clock)
    kv_cache = KVCacheManager(
        backend,
        vocabulary,
        host_cache,
        OffloadPolicy(option_resolver.cache, log),
        prefill_costs,
        clock,
    )
    spec_decoder = SpeculativeDecoder(_kinds_of_guess(loaded), loaded.costs, clock)
    config = SequenceConfig(loaded.info, vocabulary, loaded.cpu_clock, loaded.report_interval_ns)
    image_prefill = ImagePrefill(queue, threads, clock) if loaded.projector else None
    scheduler = Scheduler(
        queue, kv_cache, spec_decoder, image_prefill, prefill_costs, threads, config, clock
    )
    read_ahead = ReadAheadRunner(config, kv_cache, queue, threads, prefill_costs)
    loop = DecodeLoop(
        scheduler,
        queue,
        kv_cache,
        image_prefill,
        read_ahead,
        threads,
        prefill_costs,
        loaded.costs,
        clock,
    )
    preprocessor = _preprocessor(loaded, option_resolver, clock)
    unsent = UnsentPrompts(preprocessor, loop)
    input_processor = InputProcessor(
        loaded.info, preprocessor, loop, loaded.draft_model, submit_work, clock, unsent
    )
    return Worker(input_processor, loop)


def _preprocessor(loaded: Loaded, option_resolver: OptionResolver, clock: Clock) -> Preprocessor:
    prompts, vocabulary = loaded.prompts, loaded.vocabulary
    compiler = GrammarCompiler(vocabulary, prompts.adapter.call_format)
    image_cache = ImageCache(loaded.projector) if loaded.projector else None
    partial_calls = PartialCalls(compiler.call_format)
    return Preprocessor(
        prompts,
        vocabulary,
        compiler,
        partial_calls,
        image_cache,
        option_resolver,
        loaded.info.context,
        clock,
    )


def _kinds_of_guess(loaded: Loaded) -> Sequence[Callable[[], Proposer]]:
    if loaded.backend.memory == "recurrent":  # it could not take a wrong guess back
        return []
    if model := loaded.draft_model:
        return [NgramProposer, lambda: DraftModelProposer(model)]
    return [NgramProposer]
