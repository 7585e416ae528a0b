"""Opens the console on a phone's screen, follows the link of a push, and taps Approve."""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

CONSOLE, PLACE, COMMAND = sys.argv[1:]

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 390, "height": 844}, has_touch=True)
    page.goto(CONSOLE)
    page.evaluate("place => location.hash = place", PLACE)

    expect(page.get_by_text(f"command: {COMMAND}")).to_be_visible(timeout=60_000)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="Approve").tap()
    expect(page.get_by_text("Nothing needs you")).to_be_visible(timeout=60_000)
