"""The seeds of several answers to one prompt, which differ but are reproducible."""

import dataclasses

from splitsecond.protocol.sampling_params import SamplingParams

SEEDS = 2**32 - 1


def for_answer(options: SamplingParams, index: int) -> SamplingParams:
    if options.seed is None:
        return options
    return dataclasses.replace(options, seed=(options.seed + index) % SEEDS)
