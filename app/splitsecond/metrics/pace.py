"""Figures as a passer-by can picture them."""

from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.timeline import Timeline

WORDS_READ_PER_MINUTE = 238  # an adult's average, reading English non-fiction in silence
MIN_WORDS = 10
MIN_IN_LINE_MS = 100


def times_reading_pace(timeline: Timeline) -> float | None:
    """From the reply's own words, since a token is no fixed part of one."""
    written = timeline.timed_rounds
    words = sum(len(r.text.split()) - len(r.emissions[0].text.split()) for r in written)
    if words < MIN_WORDS or not timeline.decode_ms:
        return None
    return words * 60_000 / timeline.decode_ms / WORDS_READ_PER_MINUTE


def reading_ms(timeline: Timeline, now_ns: int) -> float | None:
    """The time spent computing the prompt so far, the step that is under way included."""
    round_ = timeline.first
    if not round_.started or round_.computing_ms is None:
        return None
    under_way_ns = max(0, now_ns - round_.last_ns) if round_.is_waiting else 0
    return round_.computing_ms + under_way_ns / NS_PER_MS


def batching_gain(*racers: Timeline) -> float | None:
    """Known once two have read the same number of tokens, each in its way, up to a first text."""
    rounds = (racer.first for racer in racers)
    read = {r.started.options.prefill: r for r in rounds if r.started and r.emissions}
    batched, one_by_one = read.get("batched"), read.get("autoregressive")
    if not (batched and one_by_one and _are_comparable(*racers)):
        return None
    if not (batched.computing_ms and one_by_one.computing_ms):
        return None
    if batched.computed_tokens != one_by_one.computed_tokens:
        return None
    return one_by_one.computing_ms / batched.computing_ms


def waits_with_and_without_cache(cached: Timeline, cold: Timeline) -> tuple[float, float] | None:
    """Each up to the first text, less its time in line, which no cache can change."""
    if not (cached.first.reused_tokens and _are_comparable(cached, cold)):
        return None
    if cached.ttft_ms is None or cold.ttft_ms is None:
        return None
    if any((reply.first.phases_ms or {}).get("suspended") for reply in (cached, cold)):
        return None
    return cached.ttft_ms - in_line_ms(cached), cold.ttft_ms - in_line_ms(cold)


def in_line_ms(timeline: Timeline) -> float:
    """A wait that is too short to be shown counts as none, so that the figures shown add up."""
    phases = timeline.first.phases_ms
    waited_ms = phases["queue"] + phases["load"] if phases else 0
    return waited_ms if waited_ms >= MIN_IN_LINE_MS else 0


def _are_comparable(*timelines: Timeline) -> bool:
    """One model, on one machine, with prompts of one length. A recording may be from anywhere."""
    conditions = {
        (t.model, t.replayed and t.replayed.hardware, t.first.prompt_tokens) for t in timelines
    }
    return len(conditions) == 1
