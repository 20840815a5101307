import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.programs import gateway
from taskloom_core.serving.tokens import Identity, Tokens

expect.set_options(timeout=20_000)


@pytest.fixture
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("the board's tests need Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def served(browser, tasks):
    with gateway() as process:
        yield process


@pytest.fixture
def visit(browser, served, tasks):
    """Opens a view, signed in. No page may raise an error, break the content policy or call another host."""
    trouble = []

    def visit(view, role="write", user="ada", workspace="default", **options):
        page = browser.new_page(**options)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: "Policy" in message.text and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(served.url) or trouble.append(request.url))
        code = Tokens(tasks.engine).invite(Identity(user=user, workspace=workspace, role=role))
        page.goto(f"{served.url}/signin?code={code}#/{view}")
        expect(page.locator(".live")).to_have_text("Live")
        return page

    yield visit
    assert trouble == []
