"""A ladder's samples by leg: the lines through them, and whether a line is the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from splitsecond.lab.run import Sample, figures
from splitsecond.metrics.fitting import Fit, FitPoint, allowing_for_drift, fit
from splitsecond.metrics.intervals import mean

MIN_FITTED = 128  # below this, a step's own overhead bends the line the other way
DOUBT = 0.99  # how sure it must be that a line does not fit
MIN_BEND, MIN_RESIDUAL = 0.02, 0.05  # and by how much of a leg's time it must then be off

SampleGetter = Callable[[Sample], float | None]


def tokens_read(sample: Sample) -> int:
    """A template's opening may come from the cache, and then costs nothing."""
    return sample.metrics.computed_tokens or sample.metrics.prompt_tokens or 0


def ttft_ms(sample: Sample) -> float | None:
    return sample.metrics.ttft_ms


def residuals(leg: list[Sample], line: Fit) -> list[float]:
    return [(ttft_ms(sample) or 0) - line.at(tokens_read(sample)) for sample in leg]


@dataclass(frozen=True)
class Legs:
    by_size: dict[int, list[Sample]]

    @property
    def fitted(self) -> dict[int, list[Sample]]:
        return {size: leg for size, leg in self.by_size.items() if size >= MIN_FITTED}

    def fit(self, read: SampleGetter, degree: int = 1) -> Fit | None:
        if not (whole := self._fit(read, degree)):
            return None
        rounds = {sample.label.round for leg in self.fitted.values() for sample in leg}
        own = (self._fit(read, degree, round_) for round_ in rounds)
        return allowing_for_drift(whole, list(filter(None, own)))

    def bends(self, line: Fit) -> bool:
        """Drift is no reason to doubt a bend, as it slows every leg of a round alike."""
        if not (curve := self._fit(ttft_ms, 2)):
            return False
        off = (
            abs(curve.at(tokens_read(sample)) - line.at(tokens_read(sample)))
            / (ttft_ms(sample) or 1)
            for sample, *_ in self.fitted.values()
        )
        return curve.term(2, DOUBT).excludes(0) and max(off) > MIN_BEND

    def has_stray(self, line: Fit) -> bool:
        confidence = 1 - (1 - DOUBT) / len(self.fitted)
        return any(
            (residual := mean(residuals(leg, line), confidence)).excludes(0)
            and abs(residual.value) > MIN_RESIDUAL * median(figures(leg, "ttft_ms"))
            for leg in self.fitted.values()
        )

    def _fit(self, read: SampleGetter, degree: int, round_: int | None = None) -> Fit | None:
        """Every part is weighted as the whole is, so the parts' terms add up to the whole's."""
        points: dict[int, list[FitPoint]] = {}
        for size, leg in self.fitted.items():
            scale = median(figures(leg, "ttft_ms"))
            for sample in leg:
                if round_ in (None, sample.label.round) and (ms := read(sample)) is not None:
                    points.setdefault(size, []).append(FitPoint(tokens_read(sample), ms, scale))
        if len(points) <= degree + 1:  # a leg's sizes differ a little, but it is one place
            return None
        return fit([point for leg in points.values() for point in leg], degree)
