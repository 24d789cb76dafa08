"""A server run as a child process, which the lab measures over HTTP. It ends with its parent."""

import asyncio
import sys

from pydantic import TypeAdapter

from splitsecond import main
from splitsecond.child.parent import attached_to_parent
from splitsecond.child.wire import Decoder, Listening
from splitsecond.settings import Settings

if __name__ == "__main__":
    with attached_to_parent() as report:
        settings = Decoder(TypeAdapter(Settings))(sys.argv[1])
        asyncio.run(main.serve(settings, on_ready=lambda url: report(Listening(url))))
