"""A server run as a child process, which the lab measures over HTTP. It ends with its parent."""

import asyncio

from splitsecond import main
from splitsecond.child.parent import attached_to_parent
from splitsecond.child.wire import Listening, read_argument
from splitsecond.settings import Settings

if __name__ == "__main__":
    with attached_to_parent() as report:
        settings = read_argument(Settings)
        asyncio.run(main.serve(settings, on_ready=lambda url: report(Listening(url))))
