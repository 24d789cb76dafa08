"""The report of the `agent` experiment: the reuse, the waits, and what the billing block cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, product
from typing import Any

from splitsecond.lab.experiments.agent_script import FIRST, NEXT_SESSION, SIDE
from splitsecond.lab.report import (
    Chart,
    RatioChart,
    Report,
    Series,
    SeriesColour,
    estimate,
    keyed,
    shown,
    times,
    verdict,
)
from splitsecond.lab.run import MAX_COUNTS_APART, MEASURED, OURS, THEIRS, LabRun, pairs
from splitsecond.metrics.figures import Figures
from splitsecond.metrics.intervals import CONFIDENCE, is_significant, paired_ratio, typical
from splitsecond.metrics.units import UNKNOWN

PROTOCOLS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
}
TARGET = 0.95

_SESSION = (FIRST, MEASURED, SIDE)
_PARTS = {FIRST: FIRST, MEASURED: "later rounds", SIDE: "side requests", NEXT_SESSION: NEXT_SESSION}
_SERVERS = {OURS: "our server", THEIRS: "the other server"}
_COLOURS: dict[str, SeriesColour] = {OURS: "prefill", THEIRS: "whole"}

_Session = dict[str, list[Figures]]  # These are its requests' figures, by role.


def case_name(protocol: str, side: str) -> str:
    return f"{protocol.capitalize()}, {side}"


@dataclass(frozen=True)
class _Case:
    """The whole sessions of one protocol on one server, by their numbers."""

    sessions: dict[int, _Session]

    @classmethod
    def of(cls, run: LabRun, protocol: str, side: str, rounds: int) -> "_Case":
        found: dict[int, _Session] = defaultdict(lambda: defaultdict(list))
        for role in _PARTS:
            for sample in run.labelled(role, series=side, setting=protocol):
                if not sample.error and sample.metrics.total_ms:
                    found[sample.label.round][role].append(sample.metrics)
        whole = {FIRST: 1, MEASURED: rounds, SIDE: rounds, NEXT_SESSION: 1}
        return cls(
            {n: s for n, s in found.items() if whole == {role: len(s[role]) for role in whole}}
        )

    def waits(self, *roles: str) -> dict[int, float]:
        """Sum the waits in each session. A reply has one token, which need not show as text."""
        return {
            n: sum(figures.total_ms or 0 for role in roles for figures in session[role])
            for n, session in self.sessions.items()
        }

    def tokens(self, key: str, *roles: str) -> float | None:
        """Return a count's mean sum in a session, or None if a server left any out."""
        sessions = self.sessions.values()
        counts = [getattr(f, key) for session in sessions for role in roles for f in session[role]]
        return sum(counts) / len(sessions) if counts and None not in counts else None

    def reuse(self) -> tuple[float | None, float | None]:
        """Return the reused share of the tokens that were sent before: in all, and at worst."""
        rounds = []
        for session in self.sessions.values():
            for before, now in pairwise([*session[FIRST], *session[MEASURED]]):
                if not before.prompt_tokens or now.reused_tokens is None:
                    return None, None
                rounds.append((min(now.reused_tokens, before.prompt_tokens), before.prompt_tokens))
        share = sum(reused for reused, _ in rounds) / sum(sent for _, sent in rounds)
        return share, min(reused / sent for reused, sent in rounds)

    def results(self) -> dict[str, Any]:
        share, worst = self.reuse()
        return {
            "sessions": len(self.sessions),
            "reused": share,
            "worst_round": worst,
            "meets_target": None if worst is None else worst >= TARGET,
            "sent_tokens": self.tokens("prompt_tokens", *_SESSION),
            "read_tokens": self.tokens("computed_tokens", *_SESSION),
            "next_session_read_tokens": self.tokens("computed_tokens", NEXT_SESSION),
            **keyed("wait_ms", typical(list(self.waits(*_SESSION).values()))),
        }


def agent_report(
    run: LabRun, protocols: Sequence[str], with_block: Sequence[str], rounds: int
) -> Report:
    cases = {p: {side: _Case.of(run, p, side, rounds) for side in _SERVERS} for p in protocols}
    results = {
        protocol: {side: case.results() for side, case in sides.items() if case.sessions}
        for protocol, sides in cases.items()
    }
    report = Report(results={"protocols": results})
    _add_reuse(report, results)
    _add_waits(report, run, cases)
    report.charts.append(_chart(cases))
    report.findings += _reuse_findings(results, with_block)
    report.findings += _block_findings(results, with_block)
    report.findings += [f"{name} was skipped. {why}" for name, why in run.not_started.items()]
    return report


def _percent(share: float | None) -> str:
    """Round down, so that a miss never reads as the target."""
    return UNKNOWN if share is None else f"{math.floor(1000 * share) / 10:g}%"


def _count(tokens: float | None) -> str:
    return UNKNOWN if tokens is None else f"{tokens:,.0f}".replace("-", "−")


def _add_reuse(report: Report, results: dict[str, dict[str, Any]]) -> None:
    rows = []
    for protocol, sides in results.items():
        for side, found in sides.items():
            name = case_name(protocol, side)
            shares = [_percent(found[key]) for key in ("reused", "worst_round")]
            keys = ("sent_tokens", "read_tokens", "next_session_read_tokens")
            rows.append([name, *shares, *(_count(found[key]) for key in keys)])
            report.headlines[f"Reused, {name}"] = shares[0]
    header = ["Protocol", "Reused", "Worst round", "Sent", "Read", "Read for the next session"]
    note = (
        "The shares are of the previous round's prompt, from the second round on. The counts are "
        "a session's tokens, with its side requests. All are from the server's own usage."
    )
    report.add_table("Reuse", header, rows, note)


def _add_waits(report: Report, run: LabRun, cases: dict[str, dict[str, _Case]]) -> None:
    is_compared = any(sides[THEIRS].sessions for sides in cases.values())
    confidence = 1 - (1 - CONFIDENCE) / len(cases)
    totals, parts, ratios = [], [], {}
    for protocol, sides in cases.items():
        if not any(case.sessions for case in sides.values()):
            continue
        name = protocol.capitalize()
        both = pairs(sides[OURS].waits(*_SESSION), sides[THEIRS].waits(*_SESSION))
        ratios[name] = ratio = paired_ratio(both)
        strict = paired_ratio(both, confidence)
        is_real = strict is not None and is_significant(strict)
        outcome = verdict(ratio, "ms", is_real=is_real, is_final=run.state == "done")
        report.results["protocols"][protocol] |= {**keyed("ratio", ratio), "verdict": outcome}
        totals.append([name, *_wait_cells(sides, *_SESSION), outcome or UNKNOWN])
        parts += [[f"{name}: {part}", *_wait_cells(sides, role)] for role, part in _PARTS.items()]
        for side, case in sides.items():
            waits = case.waits(*_SESSION).values()
            report.add_measure(f"Total wait, {case_name(protocol, side)}", "ms", waits)
    header = ["Protocol", "Ours", "Theirs", "Ours ÷ theirs", "We are"]
    note = "The next session starts with the same system prompt and a new task. No total has it."
    width = len(header) if is_compared else 2
    title = "A session's total wait for first tokens, in ms"
    report.add_table(title, header[:width], [row[:width] for row in totals])
    title = "Its parts, in ms"
    report.add_table(title, header[:4][:width], [row[:width] for row in parts], note)
    if is_compared:
        report.ratio_charts.append(RatioChart("Total wait, ours ÷ theirs: less is better", ratios))


def _wait_cells(sides: dict[str, _Case], *roles: str) -> list[str]:
    waits = [sides[side].waits(*roles) for side in _SERVERS]
    both = pairs(*waits)
    # The two means must be of the sessions that the ratio is of.
    columns = zip(*both, strict=True) if both else (own.values() for own in waits)
    means = [estimate(typical(list(column))) for column in columns]
    return [*means, shown(paired_ratio(both), times)]


def _chart(cases: dict[str, dict[str, _Case]]) -> Chart:
    series = []
    for side, colour in _COLOURS.items():
        sessions = [s for sides in cases.values() for s in sides[side].sessions.values()]
        dots = [
            (float(round_), figures.total_ms or 0)
            for session in sessions
            for round_, figures in enumerate(session[MEASURED], start=2)
        ]
        if dots:
            series.append(Series(side.capitalize(), colour, dots))
    return Chart("First token from the second round on, in ms", "Round", series)


def _reuse_findings(results: dict[str, dict[str, Any]], with_block: Sequence[str]) -> Iterator[str]:
    outcomes = {
        True: f"reused at least {TARGET:.0%} in every round",
        False: f"missed the target of {TARGET:.0%} reused in some round",
        None: "did not report its reuse",
    }
    for side, server in _SERVERS.items():
        own = {protocol: sides[side] for protocol, sides in results.items() if side in sides}
        for is_met, outcome in outcomes.items():
            if names := [name for name, found in own.items() if found["meets_target"] is is_met]:
                yield f"{server.capitalize()} {outcome}: {', '.join(names)}."
    # A server that keeps the block counts more, which says nothing about its template.
    for protocol in [name for name in results if name not in with_block] or with_block:
        ours, theirs = (results[protocol].get(side, {}).get("sent_tokens") for side in _SERVERS)
        if ours and theirs and abs(ours - theirs) > MAX_COUNTS_APART * ours:
            yield (
                f"The same requests make {_count(ours)} tokens on our server and {_count(theirs)} "
                "on the other, so the waits are of unequal work. "
                "The two render tools differently, or their models differ."
            )
            return


def _block_findings(results: dict[str, dict[str, Any]], with_block: Sequence[str]) -> Iterator[str]:
    """Say what the block cost each server, against a protocol with the same texts but no block."""
    without_block = [protocol for protocol in results if protocol not in with_block]
    if not without_block and any(THEIRS in sides for sides in results.values()):
        yield (
            "Every request had the billing block, so any gain may be only that a server drops it. "
            'Compare with a run whose billing is "none".'
        )
    for protocol, (side, server) in product(with_block, _SERVERS.items()):
        control = next((name for name in without_block if side in results[name]), None)
        if not (control and side in results[protocol]):
            continue
        billed, plain = results[protocol][side], results[control][side]
        counts = [(billed[key], plain[key]) for key in ("read_tokens", "next_session_read_tokens")]
        if billed["sessions"] == plain["sessions"] and None not in chain(*counts):
            within, after = (_count(round(a - b)) for a, b in counts)
            yield (
                f"The billing block cost {server} {within} tokens to read in a session, and "
                f"{after} for the next ({protocol} less {control}, which has no block)."
            )
