"""The reasoning budget, and the tokens that close a reply's reasoning when it has run out."""

from typing import Literal

from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.worker.formats.reasoning_format import ReasoningFormat

CutBy = Literal["budget", "user"]


class ReasoningBudget:
    def __init__(
        self,
        options: SamplingParams,
        reasoning_format: ReasoningFormat,
        spent: int,
    ) -> None:
        """`spent` counts the tokens of reasoning that the reply continues."""
        self.is_ended_by_user = False  # Another thread sets this.
        self.unreported_cut: CutBy | None = None
        self._is_off = options.thinking is False
        self._limit = 0 if self._is_off else options.reasoning_budget
        self._spent = spent
        self._format = reasoning_format
        self._has_cut = False

    def spend(self) -> bool:
        """Count one more token of reasoning. Return False if there may be none."""
        self._spent += 1
        return not self.is_ended_by_user and (self._limit is None or self._spent <= self._limit)

    def cut(self, *, must_choose: bool) -> str:
        """Return the text that closes the reasoning.

        With `must_choose`, it stops before an answer's header, unless the model then reasons again.
        """
        is_first, self._has_cut = not self._has_cut, True
        if is_first and not self._is_off:
            self.unreported_cut = "user" if self.is_ended_by_user else "budget"
        return self._format.closing + (
            "" if must_choose and is_first else self._format.answer_start
        )
