"""Steps that many tests take on the page, over a scripted engine."""

from playwright.sync_api import expect

from harness.browser import send


def begin(page, app, message="Hi"):
    reply = send(page, message)
    expect(reply).to_be_visible()
    return reply, app.next_script()


def exchange(page, app, message="Hi", answer="Hello", finish="stop"):
    reply, script = begin(page, app, message)
    script.answer(answer, finish)
    expect(button(page, "Send")).to_be_visible()
    return reply, script


def attach(page, name, data):
    page.locator("#files").set_input_files({"name": name, "mimeType": "", "buffer": data})


def metric(reply, key):
    return reply.locator(f"[data-metric={key}]")


def button(parent, name):
    return parent.get_by_role("button", name=name, exact=True)


def texts(page):
    """Each message and its answer."""
    return page.locator(".message, [data-text]")


def markup_of(element):
    return element.evaluate("(element) => element.outerHTML")
