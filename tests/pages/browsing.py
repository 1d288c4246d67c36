"""What a user does in the browser, for the tests that drive one."""

from playwright.sync_api import expect


def sign_in(page, token, address):
    page.goto(address)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def follow(page, address):
    """Go there as a link does, which is far cheaper than loading the scripts again, and wait for the page."""
    script = page.locator("script[type=module]").get_attribute("src").replace("site.js", "navigation.js")
    page.evaluate("async ([script, address]) => (await import(script)).go(address)", [script, address])


def await_charts(page):
    expect(page.locator(".chart:visible").first).to_be_visible()
    expect(page.locator(".canvas:visible:not(:has(svg))")).to_have_count(0)


def download(page, control):
    with page.expect_download() as downloading:
        control.click()
    return downloading.value.path().read_bytes()


def file_of(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def answer(page, button, *, accept=True):
    """Click a button that asks a question, answer it, and return the question."""
    page.once("dialog", lambda dialog: dialog.accept() if accept else dialog.dismiss())
    with page.expect_event("dialog") as asking:
        button.click()
    return asking.value.message
