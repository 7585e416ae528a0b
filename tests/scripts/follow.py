"""Runs the example in its first argument in Chromium, on the URL in its second.

It prints each message, and "open" or "failed" for each request. A stream is open once the example has
read from it, since a browser drops what it has not handed over when a connection breaks.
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
            globalThis.fetch = async (...args) => {
                const response = await plainFetch(...args).catch(() => Response.error());
                if (!response.ok) {
                    report("failed");
                    return response;
                }
                let chunks = 0;
                const transform = (chunk, reader) => {
                    reader.enqueue(chunk);
                    if (chunks++ === 0) report("open");
                };
                return new Response(response.body.pipeThrough(new TransformStream({ transform })));
            };
            const { follow } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
            follow(url, (type, data) => report(data.payload ?? type));
        }""",
        [Path(sys.argv[1]).read_text(), sys.argv[2]],
    )
    page.wait_for_event("close", timeout=120_000)
