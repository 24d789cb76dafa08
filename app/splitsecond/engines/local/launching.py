"""Gathering the files that a worker needs, and opening its log."""

import importlib.util
from pathlib import Path
from typing import BinaryIO

from splitsecond.child.wire import Launch
from splitsecond.errors import PlainError
from splitsecond.models.gguf_files import checked, projector_beside
from splitsecond.models.obtain import obtain
from splitsecond.private_files import open_private
from splitsecond.protocol.status import OnLoading
from splitsecond.settings import EngineSettings, ModelChoice


async def launch_of(model: ModelChoice, settings: EngineSettings, on_progress: OnLoading) -> Launch:
    if not importlib.util.find_spec("llama_cpp"):
        raise PlainError(
            "This installation has no engine (llama-cpp-python), so it can only --replay."
        )
    projector_path = model.mmproj and checked(model.mmproj)  # before any long download
    path, draft_path = await obtain(model, on_progress), None
    if name := settings.draft_model:
        draft_path = await obtain(ModelChoice(name, None, model.models_dir), on_progress)
    projector_path = projector_path or projector_beside(path)
    return Launch(path, settings, draft_path, projector_path, chat_template=model.chat_template)


def open_log(path: Path) -> BinaryIO:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return open_private(path, "wb")
    except OSError as error:
        raise PlainError(
            f"Cannot write {path}: {error.strerror}. Choose another --data-dir."
        ) from error
