"""Opens the URL in its argument with an EventSource in Chromium, and prints what that gets."""

import shutil
import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.expose_function("report", lambda line: print(line, flush=True))
    page.goto("file:///dev/null")
    page.evaluate(
        """url => {
            const source = new EventSource(url);
            source.onopen = () => report("open");
            source.onmessage = (event) => report(JSON.parse(event.data).payload);
        }""",
        sys.argv[1],
    )
    page.wait_for_event("close", timeout=120_000)
