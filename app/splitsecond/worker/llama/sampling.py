"""The default sampling parameters, and the samplers that pick each token."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import llama_cpp
import numpy as np
import numpy.typing as npt
from pydantic import TypeAdapter

from splitsecond.protocol.sampling_params import SamplingParams, TokenBias
from splitsecond.worker.backend import ComputeError, Logits, Sampler, TokenMask
from splitsecond.worker.llama.model import LlamaModel
from splitsecond.worker.llama.vocabulary import LlamaVocabulary
from splitsecond.worker.output.logprobs import require_finite

LLAMA_CPP_DEFAULTS = SamplingParams(
    temperature=0.8, top_k=40, top_p=0.95, min_p=0.05, repeat_penalty=1.0
)
PENALTY_WINDOW = 64

Scores = npt.NDArray[np.float32]
SamplerPointer = Any  # The bindings name this pointer type only for type checkers.

_NO_PENALTIES = (1, 0, 0)
_MIN_TEMPERATURE = 1e-20  # If dividing by it overflows, llama.cpp picks the worst candidate.
_METADATA_KEYS = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repeat_penalty": "penalty_repeat",
}


def sampling_defaults(model: LlamaModel) -> SamplingParams:
    """Return what the model's file recommends, and llama.cpp's defaults for the rest."""
    options = LLAMA_CPP_DEFAULTS
    adapter = TypeAdapter(SamplingParams)
    for name, key in _METADATA_KEYS.items():
        if value := model.metadata(f"general.sampling.{key}"):
            with suppress(ValueError):
                # llama.cpp reads a negative value as zero: off, or greedy.
                options = adapter.validate_python({name: max(float(value), 0)}).over(options)
    return options


def sampler_for(
    vocabulary: LlamaVocabulary, options: SamplingParams, prompt: Sequence[int]
) -> Sampler:
    banned = [*vocabulary.suppressed(), *(vocabulary.turn_ends if options.ignore_eos else ())]
    banned += options.banned_tokens
    is_greedy = not options.temperature and _penalties(options) == _NO_PENALTIES
    sampler = _Greedy(banned) if is_greedy else _Chain(vocabulary.size, banned, options, prompt)
    return _Biased(sampler, vocabulary.size, options.logit_bias) if options.logit_bias else sampler


class _Biased:
    """A sampler that adds its biases first, as llama.cpp does. Other requests share the logits."""

    def __init__(self, sampler: Sampler, size: int, biases: Sequence[TokenBias]) -> None:
        self._sampler = sampler
        self._biases = np.zeros(size, np.float32)
        for token, bias in biases:
            self._biases[token] = bias

    def pick(self, logits: Logits, allowed: TokenMask | None = None) -> int:
        return self._sampler.pick(np.asarray(logits) + self._biases, allowed)

    def close(self) -> None:
        self._sampler.close()


class _Greedy:
    """A greedy sampler, which is faster than a chain because it builds no candidate array."""

    def __init__(self, banned: list[int]) -> None:
        self._banned = banned

    def pick(self, logits: Logits, allowed: TokenMask | None = None) -> int:
        scores = np.asarray(logits)
        token = int(scores.argmax())  # This is the first NaN, if there is one.
        require_finite(scores[token])
        if allowed is not None:
            tokens = _tokens_among(allowed, self._banned)
            return int(tokens[scores[tokens].argmax()])
        if token not in self._banned:
            return token
        return int(_without(self._banned, scores).argmax())

    def close(self) -> None:
        pass


class _Chain:
    """A llama.cpp sampler chain with its own candidate array, so it can sample copied logits."""

    def __init__(
        self, size: int, banned: list[int], options: SamplingParams, prompt: Sequence[int]
    ) -> None:
        self._banned = banned
        self._ids = np.arange(size)
        self._candidates = np.zeros(size, llama_cpp.llama_token_data)
        self._data = self._candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        self._chain = chain
        for stage in _stages(size, options):
            llama_cpp.llama_sampler_chain_add(chain, stage)
        for token in prompt[-PENALTY_WINDOW:]:
            if token >= 0:  # A negative token is an image's placeholder.
                llama_cpp.llama_sampler_accept(chain, token)

    def pick(self, logits: Logits, allowed: TokenMask | None = None) -> int:
        require_finite(np.asarray(logits).max())  # llama.cpp's sort is undefined for NaN.
        if allowed is None:
            tokens, scores = self._ids, _without(self._banned, np.asarray(logits))
        else:
            tokens = _tokens_among(allowed, self._banned)
            scores = np.asarray(logits)[tokens]
        candidates = self._candidates[: len(tokens)]
        candidates["id"], candidates["logit"] = tokens, scores
        array = llama_cpp.llama_token_data_array(self._data, len(candidates), -1, False)
        llama_cpp.llama_sampler_apply(self._chain, ctypes.pointer(array))
        token = int(self._candidates["id"][array.selected])
        llama_cpp.llama_sampler_accept(self._chain, token)
        return token

    def close(self) -> None:
        llama_cpp.llama_sampler_free(self._chain)


def _tokens_among(allowed: TokenMask, banned: list[int]) -> npt.NDArray[np.intp]:
    """List the allowed tokens, without the banned ones unless nothing else is allowed."""
    if not allowed.any():  # llama.cpp would abort.
        raise ComputeError("the constraint allows no token")
    if banned and allowed[banned].any():
        unbanned = allowed.copy()
        unbanned[banned] = False
        allowed = unbanned if unbanned.any() else allowed
    return np.flatnonzero(allowed)


def _without(banned: list[int], scores: Scores) -> Scores:
    if banned:
        scores = scores.copy()
        scores[banned] = -math.inf
    return scores


def _penalties(options: SamplingParams) -> tuple[float, float, float]:
    return (
        options.repeat_penalty or 1,
        options.frequency_penalty or 0,
        options.presence_penalty or 0,
    )


def _stages(size: int, options: SamplingParams) -> Iterator[SamplerPointer]:
    """Yield the samplers in llama.cpp's order, so that the same settings mean the same there."""
    penalties = _penalties(options)
    if penalties != _NO_PENALTIES:
        yield llama_cpp.llama_sampler_init_penalties(size, PENALTY_WINDOW, *penalties)
    if not options.temperature:
        yield llama_cpp.llama_sampler_init_greedy()
        return
    yield llama_cpp.llama_sampler_init_top_k(options.top_k)
    yield llama_cpp.llama_sampler_init_top_p(options.top_p, 1)
    yield llama_cpp.llama_sampler_init_min_p(options.min_p, 1)
    yield llama_cpp.llama_sampler_init_temp(max(options.temperature, _MIN_TEMPERATURE))
    yield llama_cpp.llama_sampler_init_dist(options.seed)
