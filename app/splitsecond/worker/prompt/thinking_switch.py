"""The variables that switch a template's reasoning and set its effort, and which it obeys."""

from typing import Any

from splitsecond.protocol.sampling_params import EFFORTS, ReasoningEffort, nearest_effort
from splitsecond.worker.formats import probes
from splitsecond.worker.formats.probes import THINKING_OFF, THINKING_ON

_USUAL_EFFORTS: tuple[ReasoningEffort, ...] = ("low", "medium", "high")
_EFFORT_NAMES = ("reasoning_effort", "reasoning_strength", "thinking_effort")
_UNKNOWN = "probe_effort"


class ThinkingSwitch:
    def __init__(self, render: probes.Render) -> None:
        def prompt(effort: str) -> str:
            return render([probes.USER], **dict.fromkeys(_EFFORT_NAMES, effort))

        self.is_present = render([probes.USER], **THINKING_OFF) not in ("", render([probes.USER]))
        unknown = prompt(_UNKNOWN)
        # A template either refuses an unknown level, repeats it to the model, or ignores it.
        self._ignores_unknown = bool(unknown) and _UNKNOWN not in unknown
        levels = _USUAL_EFFORTS if _UNKNOWN in unknown else EFFORTS
        self.efforts = tuple(level for level in levels if prompt(level) not in ("", unknown))

    def effort_for(self, wanted: ReasoningEffort | None) -> ReasoningEffort | None:
        """Return the template's nearest level, or None if its default applies."""
        # A template that ignores other levels may name only those that differ from its default.
        if wanted is None or (self._ignores_unknown and wanted not in self.efforts):
            return None
        return nearest_effort(wanted, self.efforts)

    def variables(self, thinking: bool | None, effort: ReasoningEffort | None) -> dict[str, Any]:
        if thinking is False:
            return dict(THINKING_OFF)
        return THINKING_ON | dict.fromkeys(_EFFORT_NAMES if effort else (), effort)
