"""A chat with a remote server whose template opens the reasoning."""

from harness.client import chatting, get
from splitsecond.recordings.reader import read_trace
from tests.support.upstream import DONE, delta, in_front_of, plain_reply, upstream


def test_only_the_answer_is_copied_searched_and_sent_back_even_after_a_continue(tmp_path):
    models = [{"id": "m", "owned_by": "vllm"}]
    with upstream(models=models) as server, in_front_of(server) as app:
        with chatting(app.url, "far") as chat:
            server.answer = [delta(content="Multiply them.\n</th"), delta("length"), DONE]
            chat.request(action="send", message="6 times 7?", id="first")
            chat.receipt("over")
            server.answer = plain_reply("ink>", "\n\nIt is", " 42.")
            chat.request(action="continue", reply="first")
            chat.receipt("over")
            assert 'data-copy="reply" value="It is 42."' in get(f"{app.url}/c/far").text
            server.answer = plain_reply("Yes.")
            chat.request(action="send", message="Sure?")
            chat.receipt("over")
        sent = [body["messages"][1]["content"] for body in server.requests[1:]]
        assert sent == ["Multiply them.\n</th", "It is 42."]
        assert "#turn-first" in get(f"{app.url}/parts/search?q=42").text
        assert "#turn-first" not in get(f"{app.url}/parts/search?q=multiply").text
        assert "> Multiply them.\n\nIt is 42." in get(f"{app.url}/export.md").text
        trace = tmp_path / "trace.json"
        trace.write_bytes(get(f"{app.url}/replies/first.json").content)
        assert read_trace(trace).timeline.split.whole() == ("Multiply them.\n", "It is 42.")
