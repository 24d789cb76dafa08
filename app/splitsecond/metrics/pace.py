"""The booth's comparisons, which put figures in terms that a passer-by can picture."""

from splitsecond.protocol.quantities import NS_PER_MS
from splitsecond.timeline.timeline import Timeline

WORDS_READ_PER_MINUTE = 238  # An average adult reads English non-fiction silently at this pace.
MIN_WORDS = 10
MIN_IN_LINE_MS = 100


def times_reading_pace(timeline: Timeline) -> float | None:
    """Return the decoding speed as a multiple of reading speed, both in words per minute."""
    rounds = timeline.timed_rounds
    words = sum(len(r.text.split()) - len(r.emissions[0].text.split()) for r in rounds)
    if words < MIN_WORDS or not timeline.decode_ms:
        return None
    return words * 60_000 / timeline.decode_ms / WORDS_READ_PER_MINUTE


def reading_ms(timeline: Timeline, now_ns: int) -> float | None:
    """Return the first round's prefill time so far, including the step in progress."""
    round_ = timeline.first
    if not round_.started or round_.computing_ms is None:
        return None
    step_ns = max(0, now_ns - round_.last_ns) if round_.is_waiting else 0
    return round_.computing_ms + step_ns / NS_PER_MS


def batching_gain(*timelines: Timeline) -> float | None:
    """Return autoregressive over batched prefill time, once both have done equal prompts."""
    rounds = (timeline.first for timeline in timelines)
    by_mode = {r.started.options.prefill: r for r in rounds if r.started and r.emissions}
    batched, autoregressive = by_mode.get("batched"), by_mode.get("autoregressive")
    if not (batched and autoregressive and _are_comparable(*timelines)):
        return None
    if not (batched.computing_ms and autoregressive.computing_ms):
        return None
    if batched.computed_tokens != autoregressive.computed_tokens:
        return None
    return autoregressive.computing_ms / batched.computing_ms


def waits_with_and_without_cache(cached: Timeline, cold: Timeline) -> tuple[float, float] | None:
    """Return both times to first token, less the time in line, which no cache can change."""
    if not (cached.first.reused_tokens and _are_comparable(cached, cold)):
        return None
    if cached.ttft_ms is None or cold.ttft_ms is None:
        return None
    if any((reply.first.phases_ms or {}).get("suspended") for reply in (cached, cold)):
        return None
    return cached.ttft_ms - in_line_ms(cached), cold.ttft_ms - in_line_ms(cold)


def in_line_ms(timeline: Timeline) -> float:
    """Return the queue and load time, or 0 if too short to show, so that shown figures add up."""
    phases = timeline.first.phases_ms
    waited_ms = phases["queue"] + phases["load"] if phases else 0
    return waited_ms if waited_ms >= MIN_IN_LINE_MS else 0


def _are_comparable(*timelines: Timeline) -> bool:
    """Return whether model, machine and prompt length match. A replay may be from anywhere."""
    conditions = {
        (t.model, t.replayed and t.replayed.hardware, t.first.prompt_tokens) for t in timelines
    }
    return len(conditions) == 1
