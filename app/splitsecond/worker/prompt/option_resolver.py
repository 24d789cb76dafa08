"""Filling in the sampling parameters that a request leaves unset."""

import secrets
from dataclasses import dataclass, replace

from splitsecond.protocol.cache import CacheMode
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.request import WorkerRequest

SEEDED_CHUNK = 128  # A seeded reply must repeat, and the measured size may differ after a restart.
SEEDED_GPU_TOKENS = 8192  # It has a context of its own, which on a GPU takes its memory at once.


@dataclass(frozen=True)
class OptionResolver:
    server_defaults: SamplingParams
    model_defaults: SamplingParams  # These were measured, or read from the model's file.
    cache: CacheMode
    is_on_gpu: bool = False

    @property
    def defaults(self) -> SamplingParams:
        return self.server_defaults.over(self.model_defaults)

    def resolve(self, request: WorkerRequest) -> None:
        chosen = request.body.options.over(self.server_defaults)
        if chosen.prefill == "autoregressive":
            chosen = replace(chosen, prefill_chunk=1)
        if request.is_seeded:
            chunk = chosen.prefill_chunk or SEEDED_CHUNK
            chosen = replace(chosen, prefill_chunk=chunk, reuse=False, speculation=False)
            if self.is_on_gpu:
                chosen = chosen.over(SamplingParams(max_tokens=SEEDED_GPU_TOKENS))
        if request.body.has_pictures:  # Drafts are made from text alone.
            chosen = replace(chosen, speculation=False)
        if self.cache == "off":
            chosen = replace(chosen, reuse=False)
        fallback = SamplingParams(seed=secrets.randbits(31), reuse=True, ignore_eos=False)
        request.sampling_params = chosen.over(self.model_defaults).over(fallback)
        request.has_fixed_chunks = chosen.prefill_chunk is not None
