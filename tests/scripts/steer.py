"""Uses the console's view of the agents: `start` opens one, and `approve` follows it to its dialog."""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

CONSOLE, STEP = sys.argv[1:]

with sync_playwright() as playwright:
    expect.set_options(timeout=120_000)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.goto(f"{CONSOLE}#agents")

    if STEP == "start":
        page.get_by_role("button", name="Start an agent").click()
        page.get_by_label("Task").fill("Be quick.")
        page.get_by_label("Name").fill("parser")
        page.get_by_role("button", name="Start agent").click()
        expect(page.get_by_role("status")).to_contain_text("parser@laptop is online")
    else:
        agent = page.locator("li", has_text="parser")
        expect(agent).to_contain_text("waits for approval since")
        expect(agent.locator("code.chip")).to_have_text("main")
        agent.get_by_role("link").click()
        expect(page.locator(".asked")).to_contain_text("touch approved")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("status")).to_contain_text("Approved")
