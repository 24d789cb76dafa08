"""The command that remakes the bundled recordings on the starter model: `python -m harness.record`.

Run nothing beside it. A booth without a model plays these, so they answer its prepared prompts.
"""

import dataclasses
from typing import Any

import orjson

from harness.client import Chat, chatting
from harness.server import pull, serving
from splitsecond.booth import demo
from splitsecond.booth.config import BoothConfig
from splitsecond.booth.demo import DemoPrompt
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.recordings.reader import BUNDLED
from splitsecond.settings import STARTER_MODEL

QUICK_NAMES = ("sky", "plants", "sleep", "fish")


def main() -> None:
    prompts = BoothConfig().prompts
    batched, one_by_one = demo.racers(prompts)
    quick = zip(QUICK_NAMES, prompts.quick, strict=True)
    long_pages = {
        "bees": demo.long_page(prompts, reuse=False),
        "bees-cached": demo.long_page(prompts, reuse=True),
    }
    code = DemoPrompt("talk", "Write a Python function that tells if a year is a leap year.")
    chats: list[tuple[str, dict[str, DemoPrompt]]] = [
        *((prompts.system, {name: DemoPrompt("talk", question)}) for name, question in quick),
        (prompts.system, {"race-batched": batched, "race-one-by-one": one_by_one}),
        (prompts.system, long_pages),
        ("", {"python": code}),
    ]
    with serving(pull(STARTER_MODEL, "q8_0")) as server:
        for system, prompts_by_name in chats:
            with chatting(server.url) as chat:
                chat.change(action="configure", system=system)
                for name, prompt in prompts_by_name.items():
                    trace = orjson.dumps(_trace(chat, prompt))
                    (BUNDLED / f"{name}.json").write_bytes(trace + b"\n")


def _trace(chat: Chat, prompt: DemoPrompt) -> dict[str, Any]:
    """Send a prompt as the chat's first message. A later prompt branches beside the earlier one."""
    options = prompt.options.over(SamplingParams(temperature=0, max_tokens=300))
    chat.request(
        action="send",
        message=prompt.message,
        attachments=prompt.attachments,
        options=dataclasses.asdict(options),
        instead_of=chat.reply_id or None,
    )
    return chat.finish()


if __name__ == "__main__":
    main()
