"""An agent's rounds, which name no conversation, with side requests between them."""

import pytest

from harness.fakes.vocabulary import ControlledVocabulary
from splitsecond.protocol.request import Tool, ToolCall
from splitsecond.protocol.tokens import common_prefix_length
from splitsecond.settings import CacheSettings
from splitsecond.worker.kv_cache.agent_chats import MAX_REQUESTS_BETWEEN
from tests.support.checkpoints import MARKERS
from tests.support.random_models import write_random_model
from tests.support.tools import FAMILIES
from tests.support.workers import RealWorker, ScriptedWorker
from tests.worker.templates import TAGGED

TOOLS = (Tool("read", "Reads.", {"properties": {"path": {"type": "string"}}}),)
SYSTEM = ("system", "".join(f"Rule {n}. " for n in range(130)))
TITLE = "Give this chat a short title, and say nothing else."
QWEN = FAMILIES["qwen"]
# Nothing ends a result's turn, and the reply's opening is not rendered again.
UNCLOSED = QWEN.template.replace("<end>{% endfor %}", "{% endfor %}").replace(
    "'assistant:'", "'assistant:<think> </think> '"
)


class Agent:
    def __init__(self, worker, calls=None, **choices):
        """`calls` makes the model write a call. A random model has no such function."""
        self.worker, self.calls = worker, calls
        self.choices = {"conversation": None, "is_from_page": False, "speculation": False} | choices
        self.history = [SYSTEM, "Read the files."]
        self.sent = []
        self.shares = []

    def round(self):
        number = len(self.history)
        call = ToolCall("read", f'{{"path": "{number}"}}', f"call{number}")
        if self.calls:
            self.calls(call)
        reply = self.worker.submit(*self.history, tools=TOOLS, **self.choices)
        [request] = self.worker.loop.queue.requests
        self.worker.step_until(lambda: reply.finished)
        assert reply.finished.finish == ("tool_calls" if self.calls else "length")
        if self.sent:
            self.shares.append(
                reply.reused_tokens / common_prefix_length(self.sent, request.prompt)
            )
        self.sent = request.prompt
        result = ("tool", f"File {number}. " * 14, (), (), call.id)
        self.history += [("assistant", "", (), (call,)), result]

    def side_requests(self, count, kinds):
        choices = self.choices | {"max_tokens": 2}
        for number in range(count):
            tag = f"{len(self.history)} {number}"
            said, tools = {
                "unrelated": ([f"{tag} " * 20], ()),
                "system": ([SYSTEM, f"{tag} {TITLE}"], TOOLS),
                "history": ([*self.history, f"{tag} {TITLE}"], TOOLS),
                "prompt": ([*self.history[:-2], f"{tag} {TITLE}"], TOOLS),
            }[kinds[number % len(kinds)]]
            self.worker.submit(*said, tools=tools, **choices)
            if number % 2:  # Requests that arrive together leave no time to offload.
                self.worker.settle()
        self.worker.settle()

    def run(self, count, kinds, rounds=10):
        for _ in range(rounds):
            self.round()
            self.side_requests(count, kinds)
        return min(self.shares)


def scripted_agent(template=QWEN.template, **settings):
    vocabulary = ControlledVocabulary(TAGGED.controls if template == TAGGED.source else ())
    settings = {"context": 4400, "chunk": 2048} | settings
    worker = ScriptedWorker(template=template, vocabulary=vocabulary, **settings)

    def calls(call):
        written = worker.parts.input_processor.preprocessor.prompts.format.calls.written([call])
        thought = "Hm.\n</think>\n\n" if template == TAGGED.source else ""
        worker.script.reply = vocabulary.as_written(thought + written)

    return Agent(worker, calls)


EVERY_KIND = ("unrelated", "system", "history", "prompt")
SIDES = {
    "mixed": (4, EVERY_KIND),
    "many unrelated": (6, ["unrelated"]),
    "many with the system prompt": (6, ["system"]),
    "the history": (2, ["history"]),
    "the last prompt": (2, ["prompt"]),
}
TEMPLATES = {"same": QWEN.template, "without reasoning": TAGGED.source, "unclosed": UNCLOSED}


@pytest.mark.parametrize("memory", ["full", "recurrent"])
def test_side_requests_do_not_push_out_the_chat(memory):
    agent = scripted_agent(TAGGED.source, memory=memory, host_bytes=30_000)
    assert agent.run(*SIDES["many with the system prompt"], rounds=3) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("sides", SIDES.values(), ids=SIDES)
@pytest.mark.parametrize(
    ("template", "settings"),
    [
        ("same", {"host_bytes": 0}),
        ("without reasoning", {"sequences": 1, "cache": "auto", "host_bytes": 30_000}),
        ("same", {"attends_to_pool": True, "cache": "shadow", "host_bytes": 20_000}),
        ("without reasoning", {"memory": "recurrent", "host_bytes": 150_000}),
        ("unclosed", {"memory": "recurrent", "attends_to_pool": True, "cache": "auto"}),
    ],
    ids=str,
)
def test_ten_rounds_reuse_what_was_sent(template, settings, sides):
    assert scripted_agent(TEMPLATES[template], **settings).run(*sides) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "cache"), [("hybrid", "on"), ("window", "auto")])
def test_ten_rounds_reuse_what_was_sent_on_each_kind_of_model(kind, cache, tmp_path):
    tokens = [*MARKERS, *map(chr, range(33, 127)), "Ġ", "Ċ", "ab"]
    path = write_random_model(tmp_path / "model.gguf", kind, tokens=tokens, context=5120)
    worker = RealWorker(path, context=5120, threads=1, cache=CacheSettings(cache))
    agent = Agent(worker, max_tokens=30, ignore_eos=True)
    # A side request with the whole history would itself read what the next round needs.
    assert agent.run(3, ["prompt", "unrelated", "system"]) >= 0.95
    assert len(agent.sent) > 4000


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_state_that_cannot_be_cut_gets_a_checkpoint_where_prompts_part(is_swapped):
    worker = ScriptedWorker(2000, 8, memory="recurrent", chunk=512, attends_to_pool=is_swapped)
    replies = []
    for end in "xyz":
        replies.append(worker.ask("a" * 200 + end * 100, conversation=None))
        worker.ask(end, conversation=None)
    assert [reply.reused_tokens for reply in replies] == [0, 0, 200]


def test_an_abandoned_chat_is_evicted_like_any_other():
    agent = scripted_agent(host_bytes=0)
    agent.round()
    agent.side_requests(MAX_REQUESTS_BETWEEN + 3, ["unrelated"])
    assert not any("Rule" in text for text in agent.worker.held)
