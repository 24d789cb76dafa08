"""The worker as its process builds it, but in this one, where its logits can be read."""

import secrets

import numpy as np

from splitsecond.child.wire import Launch
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineSettings
from splitsecond.worker.builder import WorkerBuilder
from splitsecond.worker.prompt.preprocess_pool import at_once
from splitsecond.worker.spec_decode.step_costs import SIZES, StepCosts
from tests.support.stepped import SteppedWorker


class RealWorker(SteppedWorker):
    options = SamplingParams(temperature=0, max_tokens=24)

    def __init__(self, path, clock=system_clock, draft_path=None, **settings):
        settings = EngineSettings(**{"threads": 2, "context": 1024} | settings)
        launch = Launch(path, settings, draft_path)
        builder = WorkerBuilder(launch, lambda _report: None, at_once, clock)
        super().__init__(builder.open(), clock)
        self.vocabulary = self.parts.input_processor.preprocessor.vocabulary
        self.backend = self.loop.kv_cache.backend
        # These are the last reply's prompt, and the logits that each of its tokens came from.
        self.prompt = []
        self.logits = []
        self.backend.sampler = self._watched(self.backend.sampler)

    def submit(self, *said, **choices):
        """Start a new conversation, unless one is given."""
        return super().submit(*said, **{"conversation": secrets.token_hex()} | choices)

    def with_free_drafts(self):
        """Make every draft worth verifying, whatever this machine's speed."""
        free = StepCosts(dict.fromkeys(SIZES, 10**12))
        vars(self.loop.step_costs).update(vars(free), observe=lambda _size, _ns: None)
        return self

    def _watched(self, make_sampler):
        def make_watched(options, prompt):
            sampler, rows = make_sampler(options, prompt), []
            self.prompt, self.logits, pick = prompt, rows, sampler.pick
            sampler.pick = lambda row, *mask: rows.append(np.array(row)) or pick(row, *mask)
            return sampler

        return make_watched
