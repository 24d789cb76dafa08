"""What the model itself thought of a token: its logits alone, before any sampling setting."""

import numpy as np
import numpy.typing as npt

from splitsecond.protocol.tokens import LEAST_LOGPROB, Candidate, Pick, text_or_bytes
from splitsecond.worker.backend import Logits, Vocabulary


def log_probabilities(logits: Logits) -> npt.NDArray[np.float32]:
    scores = np.asarray(logits, np.float32)
    shifted: npt.NDArray[np.float32] = scores - scores.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def bounded(logprob: np.float32) -> float:
    """JSON has no infinity."""
    return float(np.fmax(logprob, LEAST_LOGPROB))


def pick_of(token: int, logits: Logits, alternatives: int, vocabulary: Vocabulary) -> Pick:
    logprobs = log_probabilities(logits)

    def candidate(token: int) -> Candidate:
        piece, logprob = vocabulary.piece(token), bounded(logprobs[token])
        return Candidate(text_or_bytes(piece or vocabulary.spelling(token)), logprob, not piece)

    best = np.argpartition(logprobs, -alternatives)[-alternatives:].tolist() if alternatives else []
    best.sort(key=lambda other: -logprobs[other])
    return Pick(candidate(token), tuple(map(candidate, best)))
