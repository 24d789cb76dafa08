"""Logprobs, which come from the model's raw logits, before any sampling parameter applies."""

import math
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from splitsecond.protocol.tokens import MIN_LOGPROB, Logprob, TokenLogprobs, text_or_bytes
from splitsecond.worker.backend import ComputeError, Logits, Vocabulary


def require_finite(best_score: float) -> None:
    """Raise `ComputeError` for NaN or infinity, from which any token or logprob is meaningless."""
    if not math.isfinite(best_score):
        raise ComputeError("the model's scores are not numbers. Its file may be damaged")


def log_probabilities(logits: Logits) -> npt.NDArray[np.float32]:
    scores = np.asarray(logits, np.float32)
    best = scores.max()
    require_finite(best)
    shifted: npt.NDArray[np.float32] = scores - best
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def bounded(logprob: np.float32) -> float:
    """Clamp a logprob, because JSON has no infinity."""
    return float(np.fmax(logprob, MIN_LOGPROB))


def logprobs_of(
    token: int,
    logits: Logits,
    alternatives: int,
    vocabulary: Vocabulary,
    fits: Callable[[int], bool] | None,
) -> TokenLogprobs:
    """Return the top logprobs. `fits` says whether the reply's constraint allows a token here."""
    logprobs = log_probabilities(logits)

    def candidate(token: int) -> Logprob:
        piece = vocabulary.piece(token)
        text = text_or_bytes(piece or vocabulary.spelling(token))
        return Logprob(text, bounded(logprobs[token]), not piece)

    best = np.argpartition(logprobs, -alternatives)[-alternatives:].tolist() if alternatives else []
    best.sort(key=lambda other: -logprobs[other])
    forbidden = tuple(n for n, other in enumerate(best) if not fits(other)) if fits else None
    return TokenLogprobs(candidate(token), tuple(map(candidate, best)), forbidden)
