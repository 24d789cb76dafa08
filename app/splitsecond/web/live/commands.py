"""Actions that change a conversation, carried out."""

from splitsecond.chat.asking import Terms
from splitsecond.chat.chats import Chats
from splitsecond.chat.conversation import Conversation
from splitsecond.chat.draft import Draft
from splitsecond.chat.replies import Replies
from splitsecond.chat.run import Run
from splitsecond.store.records import Setup
from splitsecond.web.live.actions import (
    Ask,
    Change,
    Configure,
    Continue,
    Delete,
    Keep,
    Regenerate,
    Rename,
    Send,
)


def ask(replies: Replies, conversation: Conversation, action: Ask, t0_ns: int) -> Run:
    answers = 1 if isinstance(action, Continue) else action.answers
    terms = Terms(t0_ns, action.options, action.leave_out, answers)
    match action:
        case Send():
            draft = Draft(action.message, action.attachments, action.id, action.instead_of)
        case Regenerate():
            question = conversation.turn(action.reply).question
            draft = Draft(question.message, question.attachments, action.id, question.id)
        case Continue():
            return replies.resume(conversation, conversation.turn(action.reply), terms)
    return replies.send(conversation, draft, terms)


async def change(chats: Chats, conversation: Conversation, action: Change) -> None:
    match action:
        case Keep():
            await chats.keep(conversation, conversation.turn(action.reply))
        case Configure():
            setup = Setup(action.system, action.options)
            await chats.configure(conversation, setup, as_default=action.as_default)
        case Rename():
            await chats.rename(action.conversation, action.title)
        case Delete():
            await chats.delete(action.conversation)
