"""The model that other tests use in place of a trained one says what it was built to say."""

from harness.speaking_model import write_speaking_model
from tests.support.workers import RealWorker

TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}<|im_start|>"
CALL = '<call>\n{"name": "get_weather", "arguments": {"city": "%s"}}\n</call>\n'
REST = CALL % "Zürich" + CALL % "Rome"
TEXT = "Let me look.\n\n<then>" + REST


def test_it_says_its_text_after_any_prompt_and_resumes_after_a_marker(tmp_path):
    path = write_speaking_model(
        tmp_path / "speaking.gguf",
        TEXT,
        TEMPLATE,
        control=["<|im_start|>"],
        user_defined=["<then>", "<call>", "</call>"],
        resume_after=["<then>"],
        cues={"Bye<|im_end|><|im_start|>": "Goodbye."},
    )
    worker = RealWorker(path, threads=1)
    assert worker.ask(TEXT, max_tokens=300, temperature=1).text == TEXT
    assert worker.ask("Hi", assistant_prefix="Enough.<then>", max_tokens=300).text == REST
    assert worker.ask("Bye").text == "Goodbye."
