"""The inspector's view of logprobs: each token's probability, and one token's alternatives."""

from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.timeline.picks import picks_of, probability_of, spelling_of
from splitsecond.timeline.timeline import Timeline

MIN_PROBABILITIES = {"sure": 0.9, "likely": 0.5, "unsure": 0.1, "unlikely": 0}


class TokenView(NamedTuple):
    text: str
    level: str


class Row(NamedTuple):
    text: str
    probability: float
    is_chosen: bool
    alternative: int | None  # This is the row's index, if the reply can branch from it.
    is_forbidden: bool


@dataclass(frozen=True)
class Confidence:
    tokens: list[TokenView]
    perplexity: float
    shown: int | None
    rows: list[Row]
    is_forced: bool = False  # The model had no say in the token that is shown.


def confidence(timeline: Timeline, token: int | None) -> Confidence | None:
    """Build the view. With no token chosen, a finished reply shows its least likely token."""
    picks = picks_of(timeline)
    if not picks.all:
        return None
    tokens = [TokenView(spelling_of(p.token), _level(probability_of(p.token))) for p in picks.all]
    if token is None or token >= len(tokens):
        token = picks.least_sure if timeline.finished else None
    if token is None:
        return Confidence(tokens, picks.perplexity, None, [])
    pick = picks.all[token]
    is_listed = pick.token in pick.alternatives
    candidates = pick.alternatives if is_listed else (*pick.alternatives, pick.token)
    # A remote server does not say what a constraint allowed, so any branch might be refused.
    is_unknown = timeline.constraint is not None and pick.forbidden is None
    rows = []
    for index, one in enumerate(candidates):
        is_chosen = one == pick.token
        is_forbidden = picks.is_forbidden(token, index)
        is_offered = not (is_chosen or is_forbidden or is_unknown)
        alternative = index if is_offered and picks.branch_text(token, index) else None
        probability = probability_of(one)
        rows.append(Row(spelling_of(one), probability, is_chosen, alternative, is_forbidden))
    return Confidence(tokens, picks.perplexity, token, rows, pick.is_forced)


def _level(probability: float) -> str:
    return next(level for level, minimum in MIN_PROBABILITIES.items() if probability >= minimum)
