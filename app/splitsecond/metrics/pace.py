"""Figures as a passer-by can picture them."""

from splitsecond.metrics.timeline import Timeline

WORDS_READ_PER_MINUTE = 238  # an adult's average, reading English non-fiction in silence
FEWEST_WORDS = 10


def times_reading_pace(timeline: Timeline) -> float | None:
    """From the reply's own words, since a token is no fixed part of one."""
    written = (round_ for round_ in timeline.rounds if round_.emissions)
    words = sum(len(r.text.split()) - len(r.emissions[0].text.split()) for r in written)
    if words < FEWEST_WORDS or not timeline.decode_ms:
        return None
    return words * 60_000 / timeline.decode_ms / WORDS_READ_PER_MINUTE


def batching_gain(batched: Timeline, one_by_one: Timeline) -> float | None:
    """Known once both have read the same number of tokens, each in its way, up to a first text."""
    a, b = batched.first, one_by_one.first
    if not (a.started and b.started and a.emissions and b.emissions and a.computing_ms):
        return None
    strategies = (a.started.options.prefill, b.started.options.prefill)
    if strategies != ("batched", "autoregressive") or a.computed_tokens != b.computed_tokens:
        return None
    return b.computing_ms / a.computing_ms if _are_comparable(batched, one_by_one) else None


def waits_with_and_without_cache(cached: Timeline, cold: Timeline) -> tuple[float, float] | None:
    """Each up to the first text, less its time in line, which no cache can change."""
    started = cached.first.started
    if not (started and started.reused_tokens and _are_comparable(cached, cold)):
        return None
    if cached.ttft_ms is None or cold.ttft_ms is None:
        return None
    return cached.ttft_ms - in_line_ms(cached), cold.ttft_ms - in_line_ms(cold)


def in_line_ms(timeline: Timeline) -> float:
    phases = timeline.first.phases_ms
    return phases["queue"] + phases["load"] if phases else 0


def _are_comparable(*timelines: Timeline) -> bool:
    """One model, on one machine, with prompts of one length. A recording may be from anywhere."""
    conditions = {
        (t.model, t.replayed and t.replayed.hardware, (s := t.first.started) and s.prompt_tokens)
        for t in timelines
    }
    return len(conditions) == 1
