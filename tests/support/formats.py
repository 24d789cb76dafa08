"""Checks that what an earlier release stored is still there."""

import json

from harness.client import get


def projected(now, then):
    """Return `now` without the fields that have been added since `then`."""
    match now, then:
        case dict(), dict():
            return {name: projected(now[name], then[name]) for name in then if name in now}
        case list(), list() if len(now) == len(then):
            return list(map(projected, now, then))
    return now


def assert_exports(app, path):
    """Assert that the app exports all that an earlier export holds, and return that export."""
    then = json.loads(path.read_bytes())
    del then["version"]
    assert projected(get(f"{app.url}/export.json").json(), then) == then
    return then
