"""The real worker over a backend whose tokens are bytes and whose steps take known times."""

import dataclasses
from types import SimpleNamespace
from unittest.mock import Mock

from harness.fakes.backend import Script, ScriptedBackend, ScriptedProjector
from harness.fakes.vocabulary import ByteVocabulary
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.builder import LoadedModel, build_worker
from splitsecond.worker.kv_cache.disk_cache import DiskCache
from splitsecond.worker.kv_cache.host_cache import HostCache
from splitsecond.worker.prompt.chat_template import ChatTemplate
from splitsecond.worker.prompt.option_resolver import OptionResolver
from splitsecond.worker.prompt.preprocess_pool import at_once
from splitsecond.worker.prompt.prompt_builder import PromptBuilder
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts
from splitsecond.worker.tuning.prefill_cost_model import PrefillCostModel
from splitsecond.worker.tuning.threads import ThreadCounts
from tests.support.events import MODEL, MS, ManualClock
from tests.support.stepped import SteppedWorker

STEP_MS, TOKEN_MS, SAMPLE_MS, SAVE_MS, TILE_MS = 10, 2, 1, 3, 500


class ScriptedWorker(SteppedWorker):
    """A prompt is its messages' bytes, with an end marker after each."""

    def __init__(
        self,
        context=100,
        sequences=3,
        report_interval_ns=0,
        memory="full",
        cache="on",
        host_bytes=10**6,
        folder=None,
        disk_bytes=10**6,
        key="key",
        chunk=8,
        template="{% for m in messages %}{{ m.content }}<end>{% endfor %}",
        vocabulary=None,
        sees=False,
    ):
        clock = ManualClock()
        self.script = Script(
            take_step=self._take_step,
            take_encode=self._take_encode,
            take_sample=lambda: clock.advance(SAMPLE_MS),
            take_save=lambda: clock.advance(SAVE_MS),
        )
        self.backend = ScriptedBackend(self.script, context, sequences, memory)
        self.steps = []  # Each is a list of batch entries.
        self.log = []
        self.during_step = lambda: None
        self.during_encoding = lambda: None
        self.stolen_ns = 0  # The process did not run for this long.
        self.submit_work = at_once
        usual = ThreadCounts(MODEL.threads, MODEL.threads)
        self.threads = SimpleNamespace(usual=usual, for_step=usual.for_step, make_way=Mock())
        self.vocabulary = vocabulary = vocabulary or ByteVocabulary()
        loaded = LoadedModel(
            dataclasses.replace(MODEL, context=context),
            self.backend,
            vocabulary,
            PromptBuilder(ChatTemplate(template, "", ""), vocabulary),
            self.threads,
            PrefillCostModel(4 * MS, 12 * MS, doubling_depth=1000),
            StepCosts({size: (STEP_MS + TOKEN_MS * size) * MS for size in SIZES}),
            lambda: clock() - self.stolen_ns,
            report_interval_ns,
            projector=ScriptedProjector(self.script) if sees else None,
        )
        option_resolver = OptionResolver(
            SamplingParams(prefill_chunk=chunk),
            SamplingParams(prefill="batched", prefill_chunk=128),
            cache,
        )
        host_cache = HostCache(host_bytes, folder and DiskCache(folder, key, disk_bytes))
        parts = build_worker(
            loaded, option_resolver, host_cache, self.log.append, self._submit_work, clock
        )
        super().__init__(parts, clock)

    @property
    def held(self):
        """Return the text of each sequence in use, with a full stop for a special token."""
        tokens = map(self.backend.tokens, range(self.backend.sequences))
        return ["".join(chr(t) if 0 <= t < 256 else "." for t in held) for held in tokens if held]

    def at_step(self, number, action):
        """Run the action during a later step, counted from now."""
        number += len(self.steps)
        self.during_step = lambda: len(self.steps) == number and action()

    def _submit_work(self, work, *, is_long=False, client=""):
        self.submit_work(work, is_long=is_long)

    def _take_encode(self, _tile, should_abort):
        self.during_encoding()
        self.clock.advance(TILE_MS)
        return not should_abort()

    def _take_step(self, entries, should_abort):
        self.steps.append(entries)
        self.during_step()
        self.clock.advance(STEP_MS)
        if should_abort():
            return False
        self.clock.advance(TOKEN_MS * sum(len(entry.tokens) for entry in entries))
        return True
