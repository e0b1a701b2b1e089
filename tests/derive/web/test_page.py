"""Drives the playground in headless Chromium."""

import runpy
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, server_url):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    local = (server_url, "blob:")
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.goto(server_url)
    expect(page.locator("#content .result")).to_be_visible()
    yield page
    context.close()
    assert faults == []


def enter_problem(page, formula, wrt):
    page.fill("#wrt", wrt)
    page.fill("#formula", formula)


def test_a_shape_can_be_changed_and_the_url_restores_the_state(page):
    enter_problem(page, "x'*A*x", "x")
    expect(page.locator("#shape-A")).to_have_value("n x n")
    page.fill("#shape-A", "n x n symmetric")
    page.keyboard.press("Enter")
    page.get_by_role("tab", name="Code").click()
    expect(page.locator("#content")).to_contain_text("dJ/dx = 2*A*x")
    page.reload()
    expect(page.locator("#content")).to_contain_text("dJ/dx = 2*A*x")
    page.select_option("#target", "array-api")
    expect(page.locator("#content")).to_contain_text("array_api_compat")


def test_an_ambiguity_offers_its_suggestions(page):
    enter_problem(page, "1/2m*norm(X*w - y)^2", "w")
    page.locator(".suggestion").first.click()
    expect(page.locator("#shape-w")).to_be_visible()
    expect(page.locator("#preview .error")).to_have_count(0)


def test_the_keyboard_reaches_substeps_and_grading(page):
    page.locator("summary").first.press("Enter")
    expect(page.locator("details math").first).to_be_visible()
    page.get_by_role("tab", name="Gradient").press("End")
    page.keyboard.press("Tab")
    page.keyboard.type("X'*(y - X*theta)")
    expect(page.locator("#content .incorrect")).to_contain_text("sign")
    page.fill("#answer", "X'*(X*theta - y)")
    expect(page.locator("#content .correct")).to_be_visible()


def test_latex_is_copied_and_files_are_downloaded(page):
    page.get_by_role("button", name="Copy LaTeX").click()
    assert r"\nabla" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("button", name="Download the files").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="loss.py", exact=True).click()
    assert runpy.run_path(str(download.value.path()))["loss"]([1.0], [[2.0]], [5.0]) == 4.5


def test_an_example_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.select_option("#examples", label="Logistic regression")
    expect(page.locator("#shape-y")).to_have_value("m binary")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_in_the_input_stays_text(page):
    enter_problem(page, "<b id=injected>x</b>", "x")
    expect(page.locator("#preview .error")).to_contain_text("<b id=injected>")
    expect(page.locator("#injected")).to_have_count(0)
