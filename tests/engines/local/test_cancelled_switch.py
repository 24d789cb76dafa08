"""A chat that is deleted while a switch of models is being cancelled."""

import asyncio
import shutil

import psutil
import pytest

from splitsecond.engines.local.engine import LocalEngine
from splitsecond.launcher import running
from splitsecond.protocol.quantities import system_clock
from splitsecond.settings import CacheSettings, EngineSettings, ModelChoice
from splitsecond.timeline.following import once_ready
from tests.engines.local.test_supervisor import ask, is_doing, switch, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_deleted_first", [True, False])
def test_a_chat_that_the_old_worker_is_still_saving_leaves_no_state(
    tiny_model, tmp_path, is_deleted_first
):
    settings = EngineSettings(threads=1, cache=CacheSettings(folder=tmp_path / "cache"))
    first, second = (shutil.copy(tiny_model, tmp_path / f"{name}.gguf") for name in "ab")

    async def scenario():
        engine = LocalEngine(ModelChoice(str(first)), settings, tmp_path / "log", system_clock)
        async with running(engine), asyncio.timeout(90):
            await once_ready(engine)
            await ask(engine)
            [worker] = [p for p in psutil.Process().children() if str(first) in str(p.cmdline())]
            worker.suspend()
            switching = switch(engine, second, settings)
            await until(engine, is_doing("Loading b"))
            if is_deleted_first:
                engine.forget("chat")
            switching.cancel()
            await asyncio.sleep(0)
            assert switching.cancelled()
            if not is_deleted_first:
                engine.forget("chat")
            worker.resume()
            await until(engine, is_doing("Loading the model"))
            await until(engine, lambda status: status.is_serving)
            assert not list(settings.cache.folder.iterdir())
            assert (await ask(engine)).reused_tokens == 0

    asyncio.run(scenario())
