"""A reply's tokens by how sure the model was of each, and one token's alternatives."""

from dataclasses import dataclass
from typing import NamedTuple

from splitsecond.timeline.picks import picks_of, probability_of, spelling_of
from splitsecond.timeline.timeline import Timeline

LEVELS = {"sure": 0.9, "likely": 0.5, "unsure": 0.1, "unlikely": 0}  # the least probability of each


class TokenView(NamedTuple):
    text: str
    level: str


class Row(NamedTuple):
    text: str
    probability: float
    is_chosen: bool
    alternative: int | None  # its number, if the reply can branch from it
    is_forbidden: bool


@dataclass(frozen=True)
class Confidence:
    tokens: list[TokenView]
    perplexity: float
    shown: int | None
    rows: list[Row]


def confidence(timeline: Timeline, token: int | None) -> Confidence | None:
    """Unless a token is asked for, a reply that has ended shows its least likely one."""
    picks = picks_of(timeline)
    if not picks.all:
        return None
    tokens = [TokenView(spelling_of(p.token), _level(probability_of(p.token))) for p in picks.all]
    if token is None or token >= len(tokens):
        token = picks.least_sure if timeline.finished else None
    if token is None:
        return Confidence(tokens, picks.perplexity, None, [])
    pick, rows = picks.all[token], []
    is_listed = pick.token in pick.alternatives
    # Another server does not say what a constraint allowed, so any branch might be refused.
    is_unknown = timeline.constraint is not None and pick.forbidden is None
    for index, one in enumerate(
        pick.alternatives if is_listed else (*pick.alternatives, pick.token)
    ):
        is_chosen = one == pick.token
        is_forbidden = picks.is_forbidden(token, index)
        is_offered = not (is_chosen or is_forbidden or is_unknown)
        alternative = index if is_offered and picks.branch_text(token, index) else None
        rows.append(
            Row(spelling_of(one), probability_of(one), is_chosen, alternative, is_forbidden)
        )
    return Confidence(tokens, picks.perplexity, token, rows)


def _level(probability: float) -> str:
    return next(level for level, least in LEVELS.items() if probability >= least)
