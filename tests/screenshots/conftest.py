from pathlib import Path

import pytest

from tests.screenshots.baselines import Baselines
from tests.screenshots.markup import Sources
from tests.screenshots.renderer import fingerprint
from tests.screenshots.report import Report


@pytest.fixture(scope="session")
def report(pytestconfig):
    return Report(pytestconfig.rootpath / "screenshot-report")


@pytest.fixture(scope="module")
def baselines(browser, report, pytestconfig):
    is_updating = pytestconfig.option.update_baselines
    is_elsewhere = pytestconfig.option.redraw_baselines and not is_updating
    renderer = "another renderer" if is_elsewhere else fingerprint(browser)
    with browser.new_page() as easel:
        folder = Path(__file__).with_name("baselines")
        baselines = Baselines(folder, renderer, report, easel, is_updating)
        yield baselines
    if is_updating:
        baselines.drop_unused_styles()


@pytest.fixture
def sources(page):
    page.emulate_media(reduced_motion="reduce")
    return Sources(page)


@pytest.fixture
def matches(baselines, page, sources):
    """Return a check that the page matches a state's baselines, in light and dark at each size."""

    def check(state, sizes=("phone", "laptop")):
        baselines.check(state, page, sources, sizes)

    return check
