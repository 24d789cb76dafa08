"""Builds the worker's parts around a model, and warms them up."""

import threading
import time

from splitsecond.child.inside import Reporter
from splitsecond.child.wire import Launch
from splitsecond.errors import PlainError
from splitsecond.protocol import Clock, Loading, Message, ModelInfo, Options, Request
from splitsecond.settings import DEFAULT_CONTEXT_CAP
from splitsecond.worker import threads
from splitsecond.worker.calibration import Calibration
from splitsecond.worker.intake import Defer, Intake
from splitsecond.worker.job import Job
from splitsecond.worker.llama.context import LlamaContext
from splitsecond.worker.llama.model import ENGINE, Model
from splitsecond.worker.llama.sampling import sampling_defaults
from splitsecond.worker.llama.vocabulary import LlamaVocabulary
from splitsecond.worker.loop import DecodeLoop
from splitsecond.worker.pacing import report_interval_ns
from splitsecond.worker.prompt import PromptBuilder
from splitsecond.worker.residency import Residency
from splitsecond.worker.service import Worker
from splitsecond.worker.template import ChatTemplate
from splitsecond.worker.waitlist import Waitlist

SEQUENCES = 8


def build(launch: Launch, report: Reporter, defer: Defer, clock: Clock) -> Worker:
    settings = launch.settings
    model = Model(launch.path, lambda done: report(Loading("Loading the model", done)))
    vocabulary = LlamaVocabulary(model)
    prompts = _prompt_builder(model, vocabulary)
    cells = settings.context or min(model.trained_context, DEFAULT_CONTEXT_CAP)
    exact = settings.exact or model.quant == "F32"
    backend = LlamaContext(model, vocabulary, cells=cells, sequences=SEQUENCES, exact=exact)

    report(Loading("Warming up"))
    most = settings.threads or threads.usable_cores()
    calibration = Calibration(backend, most, clock)
    measured = Options(prefill="batched", prefill_chunk=calibration.prefill_chunk())
    yields = settings.threads is None and most > 1
    policy = _yielding(most, calibration, clock) if yields else threads.FixedThreads(most)

    limit = min(cells, model.trained_context)
    loop = DecodeLoop(
        backend,
        vocabulary,
        Residency(cells, SEQUENCES),
        policy,
        ModelInfo(model.name, model.quant, ENGINE, model.device, most, yields, limit),
        settings.defaults.over(measured).over(sampling_defaults(model)),
        report_interval_ns(model.device, most, len(threads.our_cpus())),
        calibration.reading_speed(model.doubling_depth),
        time.process_time_ns,
    )
    _rehearse(loop, prompts, clock)
    waitlist = Waitlist(clock)
    return Worker(Intake(prompts, loop, waitlist, defer, clock), waitlist, loop)


def _prompt_builder(model: Model, vocabulary: LlamaVocabulary) -> PromptBuilder:
    if not model.chat_template:
        raise PlainError(
            f"{model.path} has no chat template. Use the model's chat or instruct version."
        )
    template = ChatTemplate(model.chat_template, vocabulary.bos_text, vocabulary.eos_text)
    return PromptBuilder(template, vocabulary)


def _yielding(most: int, calibration: Calibration, clock: Clock) -> threads.ThreadPolicy:
    worth = calibration.last_thread_worth()
    policy = threads.YieldingThreads(most, worth, threads.spare_cpu_seconds, clock)
    threading.Thread(target=policy.keep_looking, daemon=True).start()
    return policy


def _rehearse(loop: DecodeLoop, prompts: PromptBuilder, clock: Clock) -> None:
    """Run the code that the first reply will need, with nobody listening."""
    request = Request("", "", (Message("user", "Hi"),), Options(max_tokens=2))
    prompt = prompts.tokenize(prompts.render(request.messages))[:4]
    if prompt:
        loop.run(Job(request, lambda _report: None, clock, prompt))
