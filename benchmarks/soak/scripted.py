"""The real booth as a process, supervising the scripted worker."""

import asyncio
import dataclasses
import logging
import sys
from pathlib import Path

from splitsecond import main
from splitsecond.engines.local.restart_policy import UNATTENDED
from splitsecond.settings import ModelChoice, ServerSettings, Settings

if __name__ == "__main__":
    model, config = sys.argv[1:]  # The model's file is checked, but never loaded.
    settings = Settings(
        ModelChoice(model),
        server=ServerSettings(port=0, open_browser=False),
        data_dir=Path.cwd(),
        is_booth=True,
        booth_config=Path(config),
    )
    logging.basicConfig()
    logging.getLogger("splitsecond").setLevel(logging.INFO)
    restart_policy = dataclasses.replace(UNATTENDED, worker="harness.fakes.worker")
    asyncio.run(main.serve(settings, restart_policy))
