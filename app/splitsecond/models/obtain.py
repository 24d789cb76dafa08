"""The package's entry point: a model's file, from the cache or from a child that prepares it."""

from pathlib import Path

from splitsecond.child.process import spawn
from splitsecond.child.wire import Prepared
from splitsecond.errors import PlainError
from splitsecond.models.cache import ModelCache
from splitsecond.models.gguf_files import checked
from splitsecond.models.source import GgufFile, identify
from splitsecond.protocol.status import Failed, Loading, OnLoading
from splitsecond.settings import ModelChoice


async def obtain(choice: ModelChoice, on_progress: OnLoading) -> Path:
    return find_local(choice) or checked(await _prepare(choice, on_progress))


def find_local(choice: ModelChoice) -> Path | None:
    """Return a model's file, or None if it needs a download or a conversion."""
    try:
        source = identify(choice)
        if isinstance(source, GgufFile):
            return checked(source.path)
        cached = ModelCache(choice.models_dir, source).find()
    except OSError as error:
        raise PlainError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return cached and checked(cached)


async def _prepare(choice: ModelChoice, on_progress: OnLoading) -> Path:
    # A child gives back the memory that converting takes, and Ctrl+C ends it at once.
    async with spawn("splitsecond.models.prepare", choice) as child:
        async for report in child.messages():
            match report:
                case Loading():
                    on_progress(report)
                case Prepared(path):
                    return path
                case Failed(error):
                    raise PlainError(error)
    raise PlainError(f"Preparing {choice.name} was cut short. Run the command again.")
