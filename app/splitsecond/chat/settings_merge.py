"""A three-way merge of chat settings, so that one page's change does not undo another's."""

from dataclasses import fields, replace
from typing import TypeVar

from splitsecond.errors import FieldError
from splitsecond.protocol.request import MAX_TOOLS
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.store.records import ChatSettings

Record = TypeVar("Record", ChatSettings, SamplingParams)


def merged(before: ChatSettings | None, after: ChatSettings, current: ChatSettings) -> ChatSettings:
    """Apply the changes from `before` to `after` to `current`. Without `before`, return `after`."""
    if before is None:
        return after
    switched = set(before.tools) ^ set(after.tools)
    kept = [name for name in current.tools if name not in switched]
    added = [name for name in after.tools if name in switched]
    tools = (*kept, *added)
    if len(tools) > MAX_TOOLS:
        raise FieldError("tools", f"At most {MAX_TOOLS} tools may be on, not {len(tools)}.")
    options = _with_changes(before.options, after.options, current.options)
    setup = replace(_with_changes(before, after, current), options=options, tools=tools)
    if setup.must_call and not setup.tools:  # The two changes clash, so the later one stands.
        return replace(setup, must_call=after.must_call, tools=after.tools)
    return setup


def _with_changes(before: Record, after: Record, current: Record) -> Record:
    names = (field.name for field in fields(after))
    changed = (name for name in names if getattr(before, name) != getattr(after, name))
    return replace(current, **{name: getattr(after, name) for name in changed})
