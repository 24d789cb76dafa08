"""What the model itself thought of a token: its logits alone, before any sampling setting."""

import math
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from splitsecond.protocol.tokens import MIN_LOGPROB, Logprob, TokenLogprobs, text_or_bytes
from splitsecond.worker.backend import ComputeError, Logits, Vocabulary


def require_finite(best_score: float) -> None:
    """Otherwise any token or probability that came of these scores would be made up."""
    if not math.isfinite(best_score):
        raise ComputeError("the model's scores are not numbers. Its file may be damaged")


def log_probabilities(logits: Logits) -> npt.NDArray[np.float32]:
    scores = np.asarray(logits, np.float32)
    require_finite(best := scores.max())
    shifted: npt.NDArray[np.float32] = scores - best
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def bounded(logprob: np.float32) -> float:
    """JSON has no infinity."""
    return float(np.fmax(logprob, MIN_LOGPROB))


def logprobs_of(
    token: int,
    logits: Logits,
    alternatives: int,
    vocabulary: Vocabulary,
    fits: Callable[[int], bool] | None,
) -> TokenLogprobs:
    """`fits` says whether the reply's constraint allows a token here, if it has one."""
    logprobs = log_probabilities(logits)

    def candidate(token: int) -> Logprob:
        piece, logprob = vocabulary.piece(token), bounded(logprobs[token])
        return Logprob(text_or_bytes(piece or vocabulary.spelling(token)), logprob, not piece)

    best = np.argpartition(logprobs, -alternatives)[-alternatives:].tolist() if alternatives else []
    best.sort(key=lambda other: -logprobs[other])
    forbidden = tuple(n for n, other in enumerate(best) if not fits(other)) if fits else None
    return TokenLogprobs(candidate(token), tuple(map(candidate, best)), forbidden)
