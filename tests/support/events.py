"""Made-up events, with times in milliseconds since t0."""

import dataclasses
import math

from splitsecond.protocol.events import (
    Continued,
    Emission,
    Finished,
    Prefilled,
    Queued,
    Spent,
    Started,
)
from splitsecond.protocol.model import ModelInfo
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.tokens import Logprob, TokenLogprobs
from splitsecond.timeline.timeline import Timeline

MS = 1_000_000
T0 = 5_000 * MS
MODEL = ModelInfo("Scripted", "Q8_0", "none", "CPU", 2, False, 8192)


class ManualClock:
    def __init__(self):
        self.ns = T0

    def __call__(self):
        return self.ns

    def advance(self, ms):
        self.ns += round(ms * MS)


def at(ms):
    return T0 + round(ms * MS)


def queued(ms, place):
    return Queued(at(ms), place)


def spent(ms, phase, took_ms):
    return Spent(at(ms), phase, round(took_ms * MS))


def started(ms, prompt=100, reused=0, options=SamplingParams(), **details):
    return Started(at(ms), prompt, reused, MODEL, options, **details)


def prefilled(ms, tokens, took_ms):
    return Prefilled(at(ms), tokens, round(took_ms * MS))


def emission(ms, text="a", tokens=1, cause=None):
    return Emission(at(ms), text, tokens, cause)


def weighed(ms, chances):
    """Return logprobs in which the first of the texts is the token that was sampled."""
    picked, *_ = candidates = [Logprob(text, math.log(p)) for text, p in chances.items()]
    ranked = sorted(candidates, key=lambda candidate: -candidate.logprob)
    return Emission(at(ms), picked.piece, 1, picks=(TokenLogprobs(picked, tuple(ranked)),))


def finished(ms, finish="stop", error=None, refused=False, leave_out=None, fault=None):
    return Finished(at(ms), finish, error, refused, leave_out, fault=fault)


def continued(ms):
    return Continued(at(ms))


def timeline(*events):
    return Timeline(dataclasses.replace(event, at_ns=event.at_ns - T0) for event in events)


def steady_reply(tokens=11):
    """Return a reply with 2 s of prefill, then tokens 100 ms apart."""
    emissions = [emission(2000 + 100 * n, f"w{n} ") for n in range(tokens)]
    return [started(0), prefilled(2000, 100, 2000), *emissions, finished(2000 + 100 * tokens)]
