"""A text's scores as they are printed, for people or for programs."""

from typing import Protocol

import orjson

from splitsecond.child.wire import Scoring
from splitsecond.escapes import inert
from splitsecond.protocol.tokens import Spelling


class Sheet(Protocol):
    def head(self, scoring: Scoring) -> str: ...

    def row(self, index: int, piece: Spelling, logprob: float | None) -> str: ...

    def foot(self, count: int, total: float, perplexity: float) -> str: ...


class PlainSheet:
    def head(self, scoring: Scoring) -> str:
        return inert(f"{scoring.model} · {scoring.quant} · context {scoring.context:,}\n\n")

    def row(self, index: int, piece: Spelling, logprob: float | None) -> str:
        figure = "–" if logprob is None else f"{logprob:.4f}"
        return f"{figure:>9}  {piece if isinstance(piece, str) else bytes(piece)!r}\n"

    def foot(self, count: int, total: float, perplexity: float) -> str:
        figures = f"log-probability {total:,.2f} · perplexity {perplexity:,.3f}"
        return f"\nScored tokens {count:,} · {figures}\n"


class JsonSheet:
    """One document, written in parts."""

    def head(self, scoring: Scoring) -> str:
        fields = {"model": scoring.model, "quant": scoring.quant, "context": scoring.context}
        return f'{_json(fields)[:-1]},"tokens":['

    def row(self, index: int, piece: Spelling, logprob: float | None) -> str:
        data = piece.encode() if isinstance(piece, str) else bytes(piece)
        fields = {"token": data.decode(errors="replace"), "bytes": list(data), "logprob": logprob}
        return f"{',' if index else ''}\n{_json(fields)}"

    def foot(self, count: int, total: float, perplexity: float) -> str:
        fields = {"scored_tokens": count, "logprob": total, "perplexity": perplexity}
        return f"\n],{_json(fields)[1:]}\n"


def _json(fields: object) -> str:
    return orjson.dumps(fields).decode()
