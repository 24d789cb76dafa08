"""What the Requests page holds, and for whom."""

import json
import re

from websockets.sync.client import connect

from harness.client import chatting, get
from harness.server import wait_for
from harness.visitor import watching
from tests.request_log.logged import rendered, round_events
from tests.support.api import calling
from tests.support.scripted_app import scripted_app

SECRET = "quince"
KEY = {"Authorization": "Bearer key"}


def keys(app, headers=None):
    return re.findall(r'data-request="(\w+)"', get(f"{app.url}/requests", headers).text)


def answer(script, reply=SECRET):
    script.play(*round_events(rendered(script.request), reply=reply))


def test_a_request_is_shown_as_text_with_the_fields_that_were_passed_over(app):
    messages = [{"role": "user", "content": "<img src=x>", "<b>id</b>": 1}]
    with calling(app, messages=messages) as (script, line):
        answer(script, "<script>")
        assert b" 200 " in line.recv(100)
    [key] = keys(app)
    html = get(f"{app.url}/requests/{key}").text
    for text in ("&lt;img src=x&gt;", "&lt;script&gt;", "messages.0.&lt;b&gt;id&lt;/b&gt;"):
        assert text in html


def test_a_deleted_chats_requests_leave_the_page(app):
    with chatting(app.url) as kept, chatting(app.url) as deleted:
        app.exchange(kept, "Hi", "Hello")
        app.exchange(deleted, "Hi", "Hello")
        gone, staying = keys(app)
        deleted.act(action="delete", conversation=deleted.conversation)
        deleted.receipt("deleted")
    assert keys(app) == [staying]
    assert get(f"{app.url}/requests/{gone}").status_code == 404


def test_the_page_needs_the_token():
    with scripted_app(token="key") as app:
        assert get(f"{app.url}/requests").status_code == 401
        assert get(f"{app.url}/requests", KEY).status_code == 200


def test_a_booth_visitors_words_never_appear(open_booth):
    booth = open_booth({"token": "key"})
    with watching(booth.url) as visitor:
        visitor.act(action="send", message=SECRET)
        answer(booth.next_script())
        wait_for(lambda: 'data-state="done"' in get(f"{booth.url}/requests", KEY).text)
        [key] = keys(booth, KEY)
        assert get(f"{booth.url}/requests").status_code == 401
        assert SECRET not in get(f"{booth.url}/requests/{key}", KEY).text
        address = f"ws{booth.url.removeprefix('http')}/parts/requests/socket?details={key}"
        with connect(address, additional_headers=KEY, proxy=None) as socket:
            snapshot = json.loads(socket.recv())["content"]
        assert key in snapshot
        assert SECRET not in snapshot
