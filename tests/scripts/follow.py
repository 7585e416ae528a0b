"""Runs the example in its first argument in Chromium, on the URL in its second.

It prints each message, and "open" or "failed" for each request.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.expose_function("report", lambda line: print(line, flush=True))
    page.goto("file:///dev/null")
    page.evaluate(
        """async ([source, url]) => {
            const plainFetch = fetch;
            globalThis.fetch = (...args) => {
                const response = plainFetch(...args);
                response.then((it) => report(it.ok ? "open" : "failed"), () => report("failed"));
                return response;
            };
            const { follow } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
            follow(url, (type, data) => report(data.payload ?? type));
        }""",
        [Path(sys.argv[1]).read_text(), sys.argv[2]],
    )
    page.wait_for_event("close", timeout=120_000)
