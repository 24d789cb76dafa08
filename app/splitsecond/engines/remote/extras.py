"""What a chunk may hold besides text: part of a tool call, and its tokens' probabilities."""

from itertools import zip_longest

from splitsecond.engines.remote.chunks import Choice, Likelihood, Logprobs
from splitsecond.protocol.events import CallPart
from splitsecond.protocol.tokens import MIN_LOGPROB, Logprob, TokenLogprobs, text_or_bytes


def call_in(choice: Choice) -> CallPart | None:
    """A round has one call. If a server makes more, the model is left to ask for them again."""
    calls = (choice.delta and choice.delta.tool_calls) or []
    first = next((call.function for call in calls if call.index == 0), None)
    return CallPart(first.name or "", first.arguments or "") if first else None


def picks_in(choice: Choice) -> tuple[TokenLogprobs, ...] | None:
    if not choice.logprobs:
        return None
    picks = (
        TokenLogprobs(_candidate(one), tuple(map(_candidate, one.top_logprobs)))
        for one in choice.logprobs.content or _from_older_shape(choice.logprobs)
    )
    return tuple(picks) or None


def _from_older_shape(logprobs: Logprobs) -> list[Likelihood]:
    rows = zip_longest(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs or [])
    return [
        Likelihood(
            token=token or "",
            logprob=logprob,
            top_logprobs=[Likelihood(token=t, logprob=p) for t, p in (others or {}).items()],
        )
        for token, logprob, others in rows
    ]


def _candidate(one: Likelihood) -> Logprob:
    logprob = MIN_LOGPROB if one.logprob is None else min(0, max(MIN_LOGPROB, one.logprob))
    piece = text_or_bytes(bytes(one.data)) if one.data else one.token
    return Logprob(piece, logprob, is_control=one.data == [])
