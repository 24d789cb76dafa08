"""The bar under a reply: where its time went, as segments that fill it end to end."""

from dataclasses import dataclass

from splitsecond.metrics.timeline import Timeline

_COLOURED = ("cache", "image", "prefill")


@dataclass(frozen=True)
class Segment:
    meaning: str  # which colour it has
    ms: float
    start_percent: float
    width_percent: float


def time_segments(timeline: Timeline) -> list[Segment]:
    phases, total_ms = timeline.first.phases_ms, timeline.total_ms
    if phases is None or not total_ms:
        return []
    parts = {
        "waiting": sum(ms for name, ms in phases.items() if name not in _COLOURED),
        "reused": phases["cache"],
        "image": phases["image"],
        "prefill": phases["prefill"],
        "decode": timeline.decode_ms or 0,
    }
    segments, start = [], 0.0
    for meaning, ms in parts.items():
        width = 100 * ms / total_ms
        segments.append(Segment(meaning, ms, round(start, 1), round(width, 1)))
        start += width
    return [segment for segment in segments if segment.width_percent]
