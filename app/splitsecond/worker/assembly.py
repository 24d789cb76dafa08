"""Loads a model, measures it, and builds a warm worker around it."""

import threading
import time

import psutil

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Launch, Logged, Submit
from splitsecond.errors import PlainError
from splitsecond.protocol import Clock, Loading, Message, ModelInfo, Options, Request
from splitsecond.settings import DEFAULT_CONTEXT_CAP, CacheSettings
from splitsecond.worker import cpus
from splitsecond.worker.backend import ComputeError
from splitsecond.worker.cache.disk import DiskStore, engine_key
from splitsecond.worker.cache.parking import Parking
from splitsecond.worker.calibration import Calibration
from splitsecond.worker.choices import Choices
from splitsecond.worker.drafts.model import DraftModel
from splitsecond.worker.intake import Defer
from splitsecond.worker.llama.context import LlamaContext
from splitsecond.worker.llama.model import ENGINE, Model
from splitsecond.worker.llama.sampling import sampling_defaults
from splitsecond.worker.llama.vocabulary import LlamaVocabulary
from splitsecond.worker.pacing import report_interval_ns
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.template import ChatTemplate
from splitsecond.worker.threads import Counts, ThreadPolicy, YieldingThreads
from splitsecond.worker.wiring import Loaded, Worker, wire

SEQUENCES = 16
RUNNING_SEQUENCES = 8  # each running state takes its memory whether it is used or not
MB = 10**6
MOST_PARKED_BYTES, PARKED_SHARE_OF_MEMORY = 2000 * MB, 1 / 8


def build(launch: Launch, report: Reporter, defer: Defer, clock: Clock) -> Worker:
    settings = launch.settings
    model = Model(launch.path, lambda done: report(Loading("Loading the model", done)))
    vocabulary = LlamaVocabulary(model)
    prompts = _prompt_builder(model, vocabulary)
    cells = settings.context or min(model.trained_context, DEFAULT_CONTEXT_CAP)
    exact = settings.exact or model.quant == "F32"
    sequences = RUNNING_SEQUENCES if model.memory == "running" else SEQUENCES
    backend = _context(model, vocabulary, cells, sequences, exact=exact)

    report(Loading("Warming up"))
    most = settings.threads or cpus.usable_cores()
    free_cores = cpus.watch_free_cores(clock)
    calibration = Calibration(backend, most, clock)
    threads: ThreadPolicy = Counts(most, most)
    if yields := settings.threads is None and most > 1:
        calibration.keep_to(free_cores)
        threads = _yielding(most, calibration, clock)
    counts, limit = threads.usual, min(cells, model.trained_context)
    chunk = calibration.prefill_chunk(counts)
    found = Options(prefill="batched", prefill_chunk=chunk, speculation=True)
    drafter = launch.draft_path.stem if launch.draft_path else None
    loaded = Loaded(
        ModelInfo(
            model.name, model.quant, ENGINE, model.device, max(counts), yields, limit, drafter
        ),
        backend,
        vocabulary,
        prompts,
        threads,
        calibration.reading_speed(counts, model.doubling_depth),
        calibration.step_costs(counts),
        time.process_time_ns,
        report_interval_ns(model.device, max(counts), len(cpus.our_cpus())),
        _draft_model(launch, model, vocabulary, limit, threads, clock),
    )
    choices = Choices(settings.defaults, found.over(sampling_defaults(model)), settings.cache.mode)
    _rehearse(loaded, choices, clock)
    # Some models choose their rotary scaling by the context's size.
    parking = _parking(settings.cache, engine_key(model.path, ENGINE, model.device, exact, cells))
    return wire(loaded, choices, parking, lambda line: report(Logged(line)), defer, clock)


def _prompt_builder(model: Model, vocabulary: LlamaVocabulary) -> PromptBuilder:
    if not model.chat_template:
        raise PlainError(
            f"{model.path} has no chat template. Use the model's chat or instruct version."
        )
    template = ChatTemplate(model.chat_template, vocabulary.bos_text, vocabulary.eos_text)
    return PromptBuilder(template, vocabulary)


def _context(
    model: Model, vocabulary: LlamaVocabulary, cells: int, sequences: int, *, exact: bool
) -> LlamaContext:
    try:
        return LlamaContext(model, vocabulary, cells=cells, sequences=sequences, exact=exact)
    except ComputeError as error:
        raise PlainError(f"The engine cannot run {model.path}: {error}.") from error


def _yielding(most: int, calibration: Calibration, clock: Clock) -> ThreadPolicy:
    free_cores = cpus.watch_free_cores(clock)  # anew: only this contest's own time counts
    counts = calibration.fastest_counts(most)
    if free_cores() < most - 0.2:  # then it measured another program, which may soon be gone
        counts = Counts(most, most)
    worth = calibration.last_thread_worth(counts.decode)
    policy = YieldingThreads(counts, worth, cpus.spare_cpu_seconds, clock)
    threading.Thread(target=policy.keep_looking, daemon=True).start()
    return policy


def _draft_model(
    launch: Launch,
    main: Model,
    known: LlamaVocabulary,
    cells: int,
    threads: ThreadPolicy,
    clock: Clock,
) -> DraftModel | None:
    if not launch.draft_path:
        return None
    model = Model(launch.draft_path, lambda _done: None)
    vocabulary = LlamaVocabulary(model)
    if "running" in (main.memory, model.memory):
        raise PlainError(
            "A recurrent or hybrid model cannot take a guess back. Omit --draft-model."
        )
    if not vocabulary.agrees_with(known):
        raise PlainError(
            f"{model.name} cannot draft for {main.name}: they cut text into different tokens. "
            "Give --draft-model a smaller model of the same family."
        )
    backend = _context(model, vocabulary, min(cells, model.trained_context), 1, exact=False)
    decoding = threads.usual.decode
    token_ns = Calibration(backend, decoding, clock).best_ns(1, decoding)
    return DraftModel(backend, min(vocabulary.size, known.size), token_ns, threads, clock)


def _parking(settings: CacheSettings, key: str) -> Parking:
    usual = min(MOST_PARKED_BYTES, int(psutil.virtual_memory().total * PARKED_SHARE_OF_MEMORY))
    disk = DiskStore(settings.folder, key, settings.disk_mb * MB) if settings.folder else None
    return Parking(usual if settings.memory_mb is None else settings.memory_mb * MB, disk)


def _rehearse(loaded: Loaded, choices: Choices, clock: Clock) -> None:
    """Run the code that the first reply will need, with nobody listening."""
    worker = wire(loaded, choices, Parking(0), print, lambda work: work(), clock)
    loaded.prompts.render([Message("user", "Hi")])
    request = Request("", None, (), Options(max_tokens=2), raw="Hi")
    worker.intake.handle(Submit(request, clock()), lambda _report: None)
    while worker.loop.step():
        pass
    worker.loop.keeper.clear()
