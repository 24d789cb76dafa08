"""The typesetting of formulas, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from harness.client import chatting
from splitsecond.web.markdown.formula import MAX_TEX_CHARACTERS, formula_html
from tests.support.events import emission, finished, started
from tests.support.pages import assert_usable, begin, button, exchange
from tests.support.scripted_app import scripted_app
from tests.support.views import parsed

# This returns the drawn characters, with a "/" wherever one lies wholly below the one before it.
LINES = """(formula) => [...formula.querySelectorAll("mi, mn, mo, mtext")]
  .filter((token) => token.textContent.trim() && !token.closest("mphantom"))
  .map((token) => [token.textContent, token.getBoundingClientRect()])
  .map(([text, box], n, all) => (n && box.top >= all[n - 1][1].bottom ? "/" : "") + text)
  .join("").normalize("NFKC").replace(/[\\s\\u2061]/g, "")"""


@pytest.fixture(scope="module")
def chat_page(browser):
    with scripted_app() as app, browser.new_page() as page:
        page.goto(app.url)
        reply, _ = exchange(page, app, answer="$x$")
        expect(reply.locator("math")).to_be_visible()
        yield page


@pytest.fixture
def draw(chat_page):
    """Yield a function that puts one formula on a page that has the typesetter."""
    problems = []

    def note(problem):
        problems.append(problem)

    def draw(tex, is_block=True):
        text = chat_page.locator("[data-text]")
        html = formula_html(tex, f"${tex}$", is_block)
        text.evaluate("(text, html) => (text.innerHTML = `<p>${html}</p>`)", html)
        return text.locator("tex-formula")

    for event in ("console", "pageerror"):
        chat_page.on(event, note)
    yield draw
    for event in ("console", "pageerror"):
        chat_page.remove_listener(event, note)
    assert not problems


def test_the_server_sends_a_formula_as_text():
    tex = '"><img src=x> &lt;'
    [formula] = parsed(formula_html(tex, f"${tex}$", is_block=False))
    assert formula.attrib == {"data-tex": tex, "data-written": f"${tex}$"}
    assert [code.text for code in formula] == [f"${tex}$"]


@pytest.mark.parametrize("tex", ["", "x" * (MAX_TEX_CHARACTERS + 1)], ids=["unfinished", "long"])
def test_an_unfinished_or_long_formula_is_not_offered_for_typesetting(tex):
    text = parsed(formula_html(tex, f"$${tex}", is_block=True))
    assert text.find(".//tex-formula") is None
    assert "".join(text.itertext()) == f"$${tex}"


@pytest.mark.parametrize("is_block", [True, False])
@pytest.mark.parametrize(
    ("tex", "lines"),
    [
        (r"a + b = 3 \\ a = 1", "a+b=3/a=1"),
        (r"a=1\\bc=2\\", "a=1/bc=2"),
        (r"\begin{align} a &= 1 \\ b &= 2 \end{align}", "a=1/b=2"),
        (r"\begin{align} a &= 1 \tag{7} \\ b &= 2 \end{align}", "a=1(7)/b=2"),
        (r"\begin{aligned} a &= 1 \\[2pt] b &= 2 \end{aligned}", "a=1/b=2"),
        (r"\begin{alignat}{2} a &= 1 & b \\ c \end{alignat}", "a=1b/c"),
        (r"\begin{multline} a \\ b \end{multline}", "a/b"),
        (r"\begin{gather} a \\ b \end{gather}", "a/b"),
        (r"\begin{equation} a \\ b \end{equation}", "a/b"),
        (r"\begin{equation} a \tag{2b} \end{equation}", "a(2b)"),
        (r"\begin{eqnarray} a &=& 1 \nonumber \\ b &=& 2 \end{eqnarray}", "a=1/b=2"),
        (r"\begin{matrix}a&b\\c&d\end{matrix}", "ab/cd"),
        (r"a \equiv 1 \pmod{n}", "a≡1(modn)"),
        (r"25% + 5\% + x", "25%+5%+x"),
        (r"\phantom{0}7~\text{kg}", "7kg"),
        (r"\ce{CO2 + H2O}", "CO2+H2O"),
        (r"\ce{A} + m_{\ce{B}}", "A+mB"),
        (r"\ce{AgCl v}", "AgCl↓"),
        (r"\pu{3 kJ}", "3kJ"),
        (r"\text{2 1/2 cups}", "21/2cups"),
        (r"x \in \R", "x∈R"),
        (r"\text{面积} = \text{שטח}", "面积=שטח"),
        (r"\text{<b>}", "<b>"),
        ("_2", "2"),
    ],
)
def test_a_formula_has_its_characters_on_their_lines(draw, tex, is_block, lines):
    formula = draw(tex, is_block)
    assert formula.evaluate(LINES) == lines
    assert formula.locator(".tml-eqn").count() == 0  # This class draws an equation's number.


@pytest.mark.parametrize(
    ("tex", "letters"),
    [
        (r"\mathbf{B2\Sigma}", "𝐁𝟐𝚺"),
        (r"\boldsymbol{\beta}\pmb{x}", "𝜷𝒙"),
        (r"\textbf{b1}", "𝐛𝟏"),  # noqa: RUF001
        (r"\mathbb{N1}\mathcal{L}", "ℕ𝟙ℒ"),  # noqa: RUF001
    ],
)
def test_a_style_of_letter_needs_no_mathvariant(draw, tex, letters):
    assert re.sub("[\ufe00\ufe01]", "", draw(tex).text_content()) == letters


@pytest.mark.parametrize("command", [r"\cancel", r"\bcancel", r"\xcancel", r"\cancelto{0}"])
def test_what_is_cancelled_is_struck_through(draw, command):
    stroke = draw(command + "{8}").locator(".tml-cancel, .tml-cancelto").first
    expect(stroke).to_be_visible()
    expect(stroke).to_have_css("background-color", "rgb(23, 25, 28)")


@pytest.mark.parametrize("colour", ["white", "transparent", "#fcfcfa"])
def test_no_colour_hides_text(draw, colour):
    letter = draw(rf"\textcolor{{{colour}}}{{x}}").locator("mi")
    expect(letter).to_have_css("color", re.compile(r"oklch\(0\.5 [^/]+\)"))


@pytest.mark.parametrize(
    "tex",
    [
        r"\nonesuch{x}",
        r"\frac{1}{",
        r"a & b",
        r"\\sqrt{2}",
        r"\begin{matrix} a \\ \\alpha \end{matrix}",
        r"\\{1\\}",
        r"\boxed{a \\ b}",
        "a % b",
        "x ~ N",
        "S = {1, 2}",
        "S = {x : x > 0}",
        "x~N(0,1)",
        "2 1/2",
        "x^10",
        "x + y = 7 \\\nx - y = 1",
        "10^-3",
        r"\begin{matrix} 1 & 2 \ 3 & 4 \end{matrix}",
        r"a\phantom{word}",
        r"\texttip{a}{b}",
        r"\mathbf{\mathrel{ab}c}",
        r"\,",
        r"a\hspace{-1em}b",
        r"a\kern-9em b",
        r"\rule{99em}{99em}x",
        r"\colorbox{black}{x}",
        r"\href{/a}{x}",
        r"\includegraphics{/a.png}",
        r"\style{position:fixed}{x}",
        r"\class{unseen}{x}",
        r"x\label{app}\tag{1}",
        r"\gdef\alpha{2}\alpha",
        r"\def\a{\a\a}\a",
        pytest.param(r"\cancelto{0}{" * 50 + "x" + "}" * 50, id="repeated"),
        pytest.param(r"\cancelto{0}{" * 4 + "x+" * 1900 + "}" * 4, id="long and repeated"),
        pytest.param(r"\bordermatrix{a&b\\c&" * 25 + "x" + "}" * 25, id="bordered"),
        pytest.param(r"\ce{^{$" * 6 + "x+" * 1900 + "$}C}" * 6, id="isotopes"),
        r"\begin{alignat}{999999999} a \end{alignat}",
        r"\begin{align\char97t*}{999999999} a \end{alignat*}",
        pytest.param(r"\begin{matrix}" + "&" * 1500 + r"\\a" * 800 + r"\end{matrix}", id="cells"),
        pytest.param("x^{" * 900 + "x" + "}" * 900, id="deep"),
    ],
)
def test_what_cannot_be_drawn_faithfully_is_shown_as_written(draw, tex):
    formula = draw(tex)
    assert formula.locator("math").count() == 0
    assert formula.inner_text() == f"${tex}$"


@pytest.mark.parametrize("tex", [r"\hat{f}", r"\widehat{xy}", r"\cancelto{100}{x}", r"a \tag{1}"])
def test_a_short_formula_has_no_scroll_bar(draw, tex):
    math = draw(tex, is_block=False).locator("math")
    assert math.evaluate("(math) => math.scrollWidth - math.clientWidth") == 0


def test_a_formula_runs_left_to_right_in_a_right_to_left_paragraph(draw):
    formula = draw("a - b", is_block=False)
    formula.evaluate("(formula) => (formula.parentElement.dir = 'rtl')")
    first, second = (letter.bounding_box()["x"] for letter in formula.locator("mi").all())
    assert first < second


def test_the_end_of_a_wide_formula_can_be_reached_in_a_right_to_left_paragraph(draw):
    formula = draw("a + " * 99 + "z")
    formula.evaluate("(formula) => (formula.parentElement.dir = 'rtl')")
    expect(formula.locator("mi").first).to_be_in_viewport()
    formula.evaluate("(formula) => (formula.scrollLeft = formula.scrollWidth)")
    expect(formula.locator("mi").last).to_be_in_viewport()


def test_nothing_for_maths_loads_before_a_formula(page, app):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(app.url)
    exchange(page, app, answer="It costs $5.")
    assert not [url for url in asked if re.search("temml|plex-math", url)]


def test_a_formula_is_typeset_once_while_its_paragraph_grows(page, app, opened):
    reply, script = begin(page, app)
    script.play(started(0), emission(100, "So $x^2$ and"))
    first = reply.locator("math").element_handle()
    wide = "\\text{" + "wide " * 60 + "}"
    script.play(emission(200, f" then ${wide}$.\n\n" + "$$\\frac{a}{b}$$\n\n" * 30), finished(300))
    expect(reply.locator("math")).to_have_count(32)
    expect(reply).to_have_attribute("data-state", "done")
    assert first.evaluate("(math) => math.isConnected")
    expect(reply.locator("math").last).to_be_in_viewport()
    expect(page.locator("#announcer")).to_contain_text("wide")


def test_a_selection_is_copied_with_its_formulas_as_written(page, app, opened):
    page.context.grant_permissions(["clipboard-read"])
    reply, _ = exchange(page, app, answer=r"So $\sqrt{2}$ is below $x^2$ here.")
    expect(reply.locator("math")).to_have_count(2)
    select = "(p) => getSelection().setBaseAndExtent(p, 0, p.querySelector('mi').firstChild, 1)"
    reply.locator("[data-text] p").evaluate(select)
    page.keyboard.press("ControlOrMeta+c")
    assert page.evaluate("navigator.clipboard.readText()") == r"So $\sqrt{2}$ is below $x^2$"
    expect(reply.locator("math")).to_have_count(2)


def test_a_formula_that_changes_is_typeset_again(draw):
    formula = draw("1")
    formula.evaluate("(f) => Object.assign(f.dataset, { tex: '{', written: '${$' })")
    assert formula.text_content() == "${$"
    formula.evaluate("(f) => Object.assign(f.dataset, { tex: '2', written: '$2$' })")
    assert formula.text_content() == "2"


def test_formulas_stay_as_written_if_the_typesetter_cannot_be_fetched(page, app, opened):
    page.route("**/temml-*/*", lambda route: route.abort())
    with page.expect_event("requestfailed"):
        reply, _ = exchange(page, app, answer="So $x^2$.")
    expect(reply.locator("[data-text]")).to_have_text("So $x^2$.")


@pytest.mark.parametrize("query", ["at=1e9", "at=1e9&view=booth", "view=chat#at=60000&paused"])
def test_a_replay_has_its_formulas(page, app, query):
    with chatting(app.url) as chat:
        app.exchange(chat, "Hi", "So $x^2$.\n\n$$\\frac{a}{b}$$", id="r")
    page.goto(f"{app.url}/replay?trace=r&{query}")
    expect(page.locator("math")).to_have_count(2)
    assert_usable(page)


@pytest.mark.parametrize("late", ["temml.min.js", "Temml-Local.css", "IBMPlexMath-Regular.woff2"])
def test_a_frozen_page_has_not_loaded_until_its_formulas_are_drawn(page, app, late):
    held = []
    page.route(f"**/{late}", lambda route: held.append(route))
    page.add_init_script("onload = () => (window.drawn = document.querySelector('math') !== null)")
    with chatting(app.url) as chat:
        app.exchange(chat, "Hi", "$x$", id="r")
    with page.expect_request(f"**/{late}"):
        page.goto(f"{app.url}/replay?trace=r&at=1e9", wait_until="domcontentloaded")
    assert page.evaluate("document.readyState") == "interactive"
    held[0].continue_()
    page.wait_for_load_state()
    assert page.evaluate("window.drawn")


def test_the_booth_and_its_stage_have_their_formulas(browser, page, booth):
    page.goto(booth.url)
    with browser.new_page() as stage:
        stage.goto(f"{booth.url}/stage")
        button(page, "Ask a quick question").click()
        booth.next_script().answer("So $x^2$.")
        expect(page.locator("math")).to_be_visible()
        expect(stage.locator("math")).to_be_visible()
