"""Runs one of the console's tests in Chromium, as the person at `laptop`, with three agents online."""

import os
import shutil
from pathlib import Path

import console_cases
import console_looks
import console_tour
from browser import DESK, LAPTOP, SERVER, TEST, cleanup, serve
from playwright.sync_api import expect, sync_playwright

[test] = [getattr(module, TEST) for module in [console_cases, console_looks, console_tour] if hasattr(module, TEST)]

with cleanup, sync_playwright() as playwright:
    for home, flags in [(LAPTOP, "planner"), (DESK, "reviewer --tag review"), (SERVER, "coder --tag rust --tag gpu")]:
        serve(home, f"register --name {flags}")
    url = serve(LAPTOP, "console")["url"]

    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", faults.append)
    # The browser also logs each refusal, which the page has shown.
    page.on("console", lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    if folder := os.environ.get("PAGE"):
        page.route("**/*.{js,css}", lambda route: route.fulfill(path=Path(folder, route.request.url.split("/")[-1])))

    page.goto(url)
    try:
        expect(page.locator("main")).to_contain_text("Nothing needs you")
        test(page)
    finally:
        assert not faults, faults
