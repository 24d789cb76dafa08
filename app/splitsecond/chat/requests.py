"""What a draft comes to: its turns, and their requests. Sending and reading ahead share it."""

from dataclasses import dataclass, replace
from datetime import datetime

from splitsecond.chat.conversation import Conversation
from splitsecond.chat.seeds import for_answer
from splitsecond.chat.tool_messages import exchanges_of, partial_call_of
from splitsecond.chat.turn import Turn
from splitsecond.chat.unsent_message import UnsentMessage
from splitsecond.protocol.model import Hardware, is_blind
from splitsecond.protocol.request import Request, Tool, new_id
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.protocol.status import Ready, Status
from splitsecond.store.records import TurnRecord, UserMessage


@dataclass(frozen=True)
class SendParams:
    """How one round is asked for."""

    t0_ns: int  # when the server received the message
    options: SamplingParams = SamplingParams()  # over the conversation's own
    leave_out: int | None = None  # of the oldest turns; by default, as many as before
    answers: int = 1  # to a new message, side by side
    client: str = ""
    without_pictures: bool = False


def new_turns(
    conversation: Conversation,
    draft: UnsentMessage,
    terms: SendParams,
    sent_at: datetime,
    hardware: Hardware,
    status: Status,
) -> list[Turn]:
    """One for each answer. They are not yet part of the conversation."""
    if draft.instead_of:
        neighbour: Turn | None = conversation.turn(draft.instead_of)
        parent = conversation.turn(draft.instead_of).parent
    else:
        neighbour = parent = conversation.branch[-1] if conversation.branch else None
    inherited = neighbour.left_out if neighbour else 0
    left_out = inherited if terms.leave_out is None else terms.leave_out
    # Pictures that were left out stay out, until a model that can see them is loaded.
    is_still_blind = isinstance(status, Ready) and is_blind(status.model)
    were_left_out = neighbour is not None and neighbour.question.without_pictures
    setup, turns = conversation.record.setup, []
    for index in range(terms.answers):
        question = UserMessage(
            id=draft.id if draft.id and index == 0 else new_id(),
            parent=parent.id if parent else None,
            sent_at=sent_at,
            message=draft.message,
            attachments=draft.attachments,
            setup=replace(setup, options=for_answer(terms.options.over(setup.options), index)),
            left_out=min(left_out, parent.depth + 1 if parent else 0),
            hardware=hardware,
            without_pictures=terms.without_pictures or (were_left_out and is_still_blind),
        )
        turns.append(turn := Turn(TurnRecord(question), parent, stored_events=list))
        turn.origin_ns = terms.t0_ns
    return turns


def requests_for(
    conversation: Conversation,
    turns: list[Turn],
    tools: tuple[Tool, ...],
    terms: SendParams,
    assistant_prefix: str = "",
) -> list[Request]:
    first = turns[0]
    must_call = first.question.setup.must_call and not assistant_prefix
    messages = first.messages(first.question.left_out)
    return [
        Request(
            turn.id,
            conversation.id,
            messages,
            turn.question.setup.options,
            is_from_page=True,
            assistant_prefix=assistant_prefix,
            t0_ns=turn.origin_ns,
            may_persist=True,
            group=first.id if len(turns) > 1 else None,
            tools=tools,
            must_call=tuple(tool.name for tool in tools if must_call),
            has_rounds=True,
            client=terms.client,
        )
        for turn in turns
    ]


def further_request(
    conversation: Conversation,
    turn: Turn,
    tools: tuple[Tool, ...],
    terms: SendParams,
    group: str | None = None,
) -> Request:
    """For a round that goes on from all that the reply has, with the terms settled."""
    messages = turn.messages(terms.leave_out or 0, without_pictures=terms.without_pictures)
    exchanges = exchanges_of(turn.timeline, turn.depth, with_reasoning=True)
    assistant_prefix = turn.timeline.open_text
    must_call = turn.question.setup.must_call and not (exchanges or assistant_prefix)
    return Request(
        turn.id,
        conversation.id,
        (*messages, *exchanges),
        terms.options,
        is_from_page=True,
        assistant_prefix=assistant_prefix,
        partial_call=partial_call_of(turn.timeline),
        t0_ns=terms.t0_ns,
        may_persist=True,
        group=group,
        tools=tools,
        must_call=tuple(tool.name for tool in tools if must_call),
        has_rounds=True,
        client=terms.client,
    )
