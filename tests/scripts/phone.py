"""Plays a phone that is 390 pixels wide. Its argument is a pairing link, and tests/harnesses/acp.rs gives the rest on stdin."""

import os
import shutil
import sys

from playwright.sync_api import expect, sync_playwright


def shoot(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
    if folder := os.environ.get("SCREENSHOTS"):
        for scheme in ["light", "dark"]:
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/phone-{name}-{scheme}.png")


with sync_playwright() as playwright:
    expect.set_options(timeout=60_000)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    phone = browser.new_context(viewport={"width": 390, "height": 760}, has_touch=True, is_mobile=True, ignore_https_errors=True)

    home = phone.new_page()
    home.goto(sys.argv[1])
    expect(home.locator("main")).to_contain_text("Nothing needs you")
    assert "pair" not in home.url
    print("paired", flush=True)

    link = input()
    stranger = browser.new_context(ignore_https_errors=True).new_page()
    stranger.goto(link)
    expect(stranger.locator("main")).to_contain_text("Not signed in")

    expect(home).to_have_title("(1) Needs you · termlink")
    expect(home.locator(".asked")).to_contain_text("touch made.txt")
    shoot(home, "needs")

    page = phone.new_page()
    page.goto(link)
    expect(page.locator(".asked").first).to_contain_text("touch made.txt")
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_be_in_viewport()
    expect(approve).to_be_enabled()
    shoot(page, "approval")
    print("opened", flush=True)

    input()
    approve.tap()
    expect(page.locator(".chip.good").first).to_have_text("Completed")
    expect(page.get_by_label("Output")).to_contain_text("approved by @desk")
    shoot(page, "completed")
    print("completed", flush=True)

    expect(page.locator("main")).to_contain_text("Not signed in")
