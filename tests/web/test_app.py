import re

from harness.client import get


def test_a_pages_scripts_are_compressed_and_kept_by_the_browser(app):
    [script, *_] = re.findall(r'src="(/static/\w+/vendor/[^"]+\.js)"', get(app.url).text)
    response = get(app.url + script)
    assert response.headers["content-encoding"] == "gzip"
    assert "immutable" in response.headers["cache-control"]
