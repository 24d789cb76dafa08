"""The supervisor, over a real worker process."""

import asyncio
import shutil
import signal
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from splitsecond.engines.local.engine import LocalEngine
from splitsecond.engines.local.restart_policy import ATTENDED, RestartPolicy, backoff_s_after
from splitsecond.protocol.quantities import system_clock
from splitsecond.protocol.request import Message, Request
from splitsecond.protocol.sampling_params import SamplingParams
from splitsecond.settings import EngineSettings, ModelChoice
from splitsecond.timeline.round import Round

pytestmark = pytest.mark.slow


@asynccontextmanager
async def engine_on(path, tmp_path, restart_policy=ATTENDED):
    model = ModelChoice(str(path))
    engine = LocalEngine(model, EngineSettings(), tmp_path / "log", system_clock, restart_policy)
    running = asyncio.create_task(engine.run())
    try:
        async with asyncio.timeout(60):
            yield engine
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def ask(engine, request_id="id", on_event=lambda _event: None, max_tokens=20, seed=None):
    options = SamplingParams(max_tokens=max_tokens, ignore_eos=True, seed=seed)
    timeline = Round(system_clock())
    async for event in engine.submit(Request(request_id, "c", (Message("user", "Hi"),), options)):
        timeline.add(event)
        on_event(event)
    return timeline


async def ask_behind_another(engine, on_event):
    """Asks once the other is writing, so that the place in line is announced exactly once.

    A seeded request with no limit takes all the room that such requests have.
    """
    writing = asyncio.Event()
    running = asyncio.create_task(
        ask(engine, "running", lambda e: e.kind == "emission" and writing.set(), None, seed=1)
    )
    await writing.wait()
    return await asyncio.gather(running, ask(engine, "waiting", on_event, seed=1))


async def reaches(engine, kind):
    async for status in engine.statuses():
        if status.kind == kind:
            return status
    return None


def worker_on(path):
    [worker] = [p for p in psutil.Process().children() if str(path) in " ".join(p.cmdline())]
    return worker


def kill_worker(path):
    worker_on(path).kill()


def test_a_crash_fails_the_running_reply_and_the_waiting_one_gets_its_turn(q8_model, tmp_path):
    def crash_once_in_line(event):
        if event.kind == "queued" and event.place:
            kill_worker(q8_model)

    async def scenario():
        async with engine_on(q8_model, tmp_path) as engine:
            return await ask_behind_another(engine, crash_once_in_line)

    running, waiting = asyncio.run(scenario())
    assert (running.state, waiting.state) == ("failed", "done")
    waits = [e.phase for e in waiting.events if e.kind == "spent" and e.phase in ("queue", "load")]
    assert waits == ["queue", "queue", "load", "queue", "queue"]


def test_a_request_during_loading_waits_and_books_it_as_load(tiny_model, tmp_path):
    async def scenario():
        async with engine_on(tiny_model, tmp_path) as engine:
            return await asyncio.gather(
                ask(engine, "kept"), ask(engine, "stopped", lambda _event: engine.cancel("stopped"))
            )

    kept, stopped = asyncio.run(scenario())
    assert (kept.events[0].kind, kept.events[0].place, kept.state) == ("queued", None, "done")
    assert max(kept.phases_ms, key=kept.phases_ms.get) == "load"
    assert [event.kind for event in stopped.events] == ["queued", "spent", "finished"]


def test_a_suspended_worker_is_resumed_and_its_reply_goes_on(q8_model, tmp_path, caplog):
    def suspend(event):
        if event.kind == "started":
            worker_on(q8_model).suspend()

    async def scenario():
        async with engine_on(q8_model, tmp_path, RestartPolicy(frozen_after_s=1)) as engine:
            return await ask(engine, "suspended", suspend)

    reply = asyncio.run(scenario())
    assert (reply.state, reply.tokens) == ("done", 20)
    assert "It is resumed" in caplog.text


def test_unattended_a_silent_worker_is_replaced(tiny_model, tmp_path):
    def freeze(event):
        if event.kind == "started":
            worker_on(tiny_model).suspend()

    async def scenario():
        async with engine_on(tiny_model, tmp_path, RestartPolicy(silence_timeout_s=1)) as engine:
            return await ask(engine, "frozen", freeze, None), await ask(engine, "next")

    frozen, following = asyncio.run(scenario())
    assert (frozen.state, following.state) == ("failed", "done")
    assert "silent for" in frozen.finished.error


def test_a_hung_decode_loop_is_replaced_though_requests_are_still_taken_in(
    tiny_model, tmp_path, monkeypatch
):
    (tmp_path / "hung.py").write_text(
        "import time\n"
        "from splitsecond.worker.loop import DecodeLoop\n"
        "DecodeLoop.run = lambda self: time.sleep(120)\n"
        "import splitsecond.worker.__main__\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    restart_policy = RestartPolicy(frozen_after_s=0.4, worker="hung")

    async def scenario():
        async with engine_on(tiny_model, tmp_path, restart_policy) as engine:
            await reaches(engine, "ready")
            asked = []
            while not (asked and asked[0].done()):
                asked.append(asyncio.create_task(ask(engine, str(len(asked)))))
                await asyncio.wait(asked, timeout=2)
            return await asked[0]

    assert "frozen for" in asyncio.run(scenario()).finished.error


def test_a_request_that_a_dying_worker_never_read_goes_to_the_next(tiny_model, tmp_path):
    async def scenario():
        async with engine_on(tiny_model, tmp_path) as engine:
            await reaches(engine, "ready")
            worker_on(tiny_model).suspend()
            asking = asyncio.create_task(ask(engine))
            await asyncio.sleep(0)
            kill_worker(tiny_model)
            return await asking

    reply = asyncio.run(scenario())
    assert reply.state == "done"
    assert max(reply.phases_ms, key=reply.phases_ms.get) == "load"


def test_a_crash_loop_backs_off_and_says_why_until_a_reply_ends_it(tiny_model, tmp_path, caplog):
    async def crash(engine):
        await reaches(engine, "ready")
        worker_on(tiny_model).send_signal(signal.SIGSEGV)
        return await anext(s async for s in engine.statuses() if s.kind != "ready")

    async def scenario():
        async with engine_on(tiny_model, tmp_path) as engine:
            first, second = await crash(engine), await crash(engine)
            assert (await ask(engine)).state == "done"
            return first, second, await crash(engine)

    first, second, after_a_reply = asyncio.run(scenario())
    assert (first.kind, second.kind, after_a_reply.kind) == ("loading", "failed", "loading")
    assert "(Segmentation fault). That is 2 in a row" in second.error
    assert "Trying again in 1 s" in caplog.text
    assert list(map(backoff_s_after, (1, 2, 3, 4, 10**4))) == [0, 1, 2, 4, 30]


def test_unattended_a_worker_that_freezes_while_loading_counts_as_failed(tiny_model, tmp_path):
    (tmp_path / "frozen.py").write_text("import time; time.sleep(60)")
    restart_policy = RestartPolicy(keeps_trying=True, loading_timeout_s=0.1, worker="frozen")

    async def scenario():
        async with engine_on(tiny_model, tmp_path, restart_policy) as engine:
            return await ask(engine)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        assert "stopped answering while loading" in asyncio.run(scenario()).finished.error


def test_a_stop_that_a_dying_worker_never_read_still_holds(q8_model, tmp_path):
    async def scenario():
        async with engine_on(q8_model, tmp_path) as engine:

            def stop_unheard(event):
                if event.kind == "queued" and event.place:
                    worker_on(q8_model).suspend()
                    engine.cancel("waiting")
                    kill_worker(q8_model)

            return await ask_behind_another(engine, stop_unheard)

    assert [reply.state for reply in asyncio.run(scenario())] == ["failed", "stopped"]


def test_a_restart_that_fails_says_why_and_is_tried_again(tiny_model, tmp_path):
    path = shutil.copy(tiny_model, tmp_path / "model.gguf")

    async def scenario():
        async with engine_on(path, tmp_path) as engine:
            await reaches(engine, "ready")
            path.unlink()
            path.write_bytes(tiny_model.read_bytes()[:-100])
            kill_worker(path)
            await reaches(engine, "loading")
            failed = await ask(engine)
            assert "truncated" in failed.finished.error
            assert max(failed.phases_ms, key=failed.phases_ms.get) == "load"
            assert engine.status.kind == "failed"
            shutil.copy(tiny_model, path)
            assert (await ask(engine)).state == "done"

    asyncio.run(scenario())
