"""The requests of one session of an agent. Calls and results are scripted, so no reply matters."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from splitsecond.lab.run import MEASURED
from splitsecond.lab.texts import PromptSizer, Texts
from splitsecond.protocol.request import Message, Tool, ToolCall

FIRST, SIDE, NEXT_SESSION = "first request", "side request", "next session"
RESULT_WORDS, SIDE_WORDS, TASK_WORDS = 80, 40, 20
# These allow for the tools and the task, and for a call, its result and their markup.
TOOLS_TOKENS, ROUND_TOKENS = 1000, 250


def _tool(name: str, description: str, *arguments: str) -> Tool:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return Tool(name, description, schema)


TOOLS = (
    _tool("edit_file", "Replace a passage of a file.", "path", "old", "new"),
    _tool("read_file", "Return the text of a file.", "path"),
    _tool("run_command", "Run a command, and return what it prints.", "command"),
    _tool("search", "List the lines that match a pattern.", "pattern"),
)


@dataclass(frozen=True)
class AgentStep:
    role: str
    system: tuple[str, ...]  # The billing block, if there is one, and then the system prompt.
    turns: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()


def session(
    seed: int, salt: str, sizer: PromptSizer, *, tokens: int, rounds: int, has_block: bool
) -> Iterator[AgentStep]:
    """Yield a session's requests, and then the first of the next. Only the salt makes them new."""
    texts = Texts(random.Random(seed))
    hashes = random.Random(seed)

    def system(prompt: str, turns: tuple[Message, ...]) -> tuple[str, ...]:
        return (_billing_block(turns[0].content, hashes), prompt) if has_block else (prompt,)

    def task() -> tuple[Message, ...]:
        return (Message("user", f"Find this in the notes: {' '.join(texts.words(TASK_WORDS))}"),)

    rules = " ".join(texts.words(sizer.words_for(tokens)))
    prompt = f"{salt} You look after a folder of notes. This is known so far: {rules}"
    turns = task()
    yield AgentStep(FIRST, system(prompt, turns), turns, TOOLS)
    for number in range(rounds):
        aside = (Message("user", " ".join(texts.words(SIDE_WORDS))),)
        yield AgentStep(SIDE, system(f"{salt} Give this text a title.", aside), aside)
        arguments = orjson.dumps({"path": f"notes/{number}.txt"}).decode()
        call = ToolCall("read_file", arguments, f"call{number:05}")  # Mistral needs nine letters.
        result = Message("tool", " ".join(texts.words(RESULT_WORDS)), call_id=call.id)
        turns += (Message("assistant", "", calls=(call,)), result)
        yield AgentStep(MEASURED, system(prompt, turns), turns, TOOLS)
    turns = task()
    yield AgentStep(NEXT_SESSION, system(prompt, turns), turns, TOOLS)


def _billing_block(opening: str, hashes: random.Random) -> str:
    """Imitate Claude Code, whose suffix follows a chat's opening and whose `cch` is always new."""
    suffix = random.Random(opening).getrandbits(12)
    version = f"cc_version=2.1.101.{suffix:03x}; cc_entrypoint=cli"
    return f"x-anthropic-billing-header: {version}; cch={hashes.getrandbits(20):05x};"
