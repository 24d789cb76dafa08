import json

from harness.client import get


def projected(now, then):
    """`now`, without the fields that have been added since `then`."""
    match now, then:
        case dict(), dict():
            return {name: projected(now[name], then[name]) for name in then if name in now}
        case list(), list() if len(now) == len(then):
            return list(map(projected, now, then))
    return now


def assert_exports(app, path):
    """All that the earlier export at `path` holds, which it gives."""
    then = json.loads(path.read_bytes())
    del then["version"]
    assert projected(get(f"{app.url}/export.json").json(), then) == then
    return then
