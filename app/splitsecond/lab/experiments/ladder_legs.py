"""A ladder's samples by leg. This fits lines through them, and tests whether a line is enough."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from splitsecond.lab.run import Sample, figures
from splitsecond.metrics.fitting import Fit, FitPoint, allowing_for_drift, fit
from splitsecond.metrics.intervals import mean

MIN_FITTED = 128  # Below this many tokens, a step's own overhead bends the line the other way.
# A line is rejected only with this confidence, and only if it is off by these shares of a leg.
REJECTION_CONFIDENCE = 0.99
MIN_BEND, MIN_RESIDUAL = 0.02, 0.05

SampleGetter = Callable[[Sample], float | None]


def prefilled_tokens(sample: Sample) -> int:
    """Return the tokens that were prefilled. A template's opening may come free from the cache."""
    return sample.metrics.computed_tokens or sample.metrics.prompt_tokens or 0


def ttft_ms(sample: Sample) -> float | None:
    return sample.metrics.ttft_ms


def residuals(leg: list[Sample], line: Fit) -> list[float]:
    return [(ttft_ms(sample) or 0) - line.at(prefilled_tokens(sample)) for sample in leg]


@dataclass(frozen=True)
class Legs:
    by_size: dict[int, list[Sample]]

    @property
    def fitted(self) -> dict[int, list[Sample]]:
        return {size: leg for size, leg in self.by_size.items() if size >= MIN_FITTED}

    def fit(self, getter: SampleGetter, degree: int = 1) -> Fit | None:
        if not (whole := self._fit(getter, degree)):
            return None
        rounds = {sample.label.round for leg in self.fitted.values() for sample in leg}
        own = (self._fit(getter, degree, round_) for round_ in rounds)
        return allowing_for_drift(whole, list(filter(None, own)))

    def bends(self, line: Fit) -> bool:
        """Return whether a parabola fits better. Ignore drift, which slows a whole round alike."""
        if not (curve := self._fit(ttft_ms, 2)):
            return False
        deviations = []
        for sample, *_ in self.fitted.values():
            tokens = prefilled_tokens(sample)
            deviations.append(abs(curve.at(tokens) - line.at(tokens)) / (ttft_ms(sample) or 1))
        return curve.term(2, REJECTION_CONFIDENCE).excludes(0) and max(deviations) > MIN_BEND

    def has_outlier(self, line: Fit) -> bool:
        """Return whether any leg lies off the line by more than noise explains."""
        confidence = 1 - (1 - REJECTION_CONFIDENCE) / len(self.fitted)
        for leg in self.fitted.values():
            residual = mean(residuals(leg, line), confidence)
            is_large = abs(residual.value) > MIN_RESIDUAL * median(figures(leg, "ttft_ms"))
            if is_large and residual.excludes(0):
                return True
        return False

    def _fit(self, getter: SampleGetter, degree: int, round_: int | None = None) -> Fit | None:
        """Fit one part of TTFT, weighted as TTFT is, so that the parts' terms add up to its own."""
        points: dict[int, list[FitPoint]] = {}
        for size, leg in self.fitted.items():
            scale = median(figures(leg, "ttft_ms"))
            for sample in leg:
                ms = getter(sample)
                if ms is not None and round_ in (None, sample.label.round):
                    points.setdefault(size, []).append(
                        FitPoint(prefilled_tokens(sample), ms, scale)
                    )
        # A leg counts as one point, although its prompts differ a little in size.
        if len(points) <= degree + 1:
            return None
        return fit([point for leg in points.values() for point in leg], degree)
