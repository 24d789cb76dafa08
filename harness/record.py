"""Makes the bundled recordings anew, on the starter model: `python -m harness.record`.

Run nothing beside it. A booth without a model plays these, so they answer its prepared prompts.
"""

import dataclasses
from typing import Any

import orjson

from harness.client import Chat, chatting
from harness.server import pull, serving
from splitsecond.booth import demo_prompts
from splitsecond.booth.config import BoothConfig
from splitsecond.booth.demo_prompts import DemoPrompt
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.recordings.library import BUNDLED
from splitsecond.settings import STARTER_MODEL

QUICK_NAMES = ("sky", "plants", "sleep", "fish")


def main() -> None:
    prompts = BoothConfig().prompts
    batched, one_by_one = demo_prompts.racers(prompts)
    chats: list[tuple[str, dict[str, DemoPrompt]]] = [
        *(
            (prompts.system, {name: DemoPrompt("talk", question)})
            for name, question in zip(QUICK_NAMES, prompts.quick, strict=True)
        ),
        (prompts.system, {"race-batched": batched, "race-one-by-one": one_by_one}),
        (
            prompts.system,
            {
                "bees": demo_prompts.long_page(prompts, reuse=False),
                "bees-cached": demo_prompts.long_page(prompts, reuse=True),
            },
        ),
        (
            "",
            {
                "python": DemoPrompt(
                    "talk", "Write a Python function that tells if a year is a leap year."
                )
            },
        ),
    ]
    with serving(pull(STARTER_MODEL, "q8_0")) as server:
        for system, cues_by_name in chats:
            with chatting(server.url) as chat:
                chat.change(action="configure", system=system)
                for name, cue in cues_by_name.items():
                    (BUNDLED / f"{name}.json").write_bytes(orjson.dumps(_trace(chat, cue)) + b"\n")


def _trace(chat: Chat, cue: DemoPrompt) -> dict[str, Any]:
    """Each is a first message: a second one is a branch beside the first."""
    options = cue.options.over(SamplingParams(temperature=0, max_tokens=300))
    chat.request(
        action="send",
        message=cue.message,
        attachments=cue.attachments,
        options=dataclasses.asdict(options),
        instead_of=chat.reply_id or None,
    )
    return chat.finish()


if __name__ == "__main__":
    main()
