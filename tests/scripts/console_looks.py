"""Looks at each view of the console with awkward content, in light and dark, on a phone and on a desk."""

import os
from pathlib import Path

from browser import (
    DESK,
    LAPTOP,
    REPORT,
    SERVER,
    git,
    go,
    job_of_coder,
    job_that_asks,
    mail,
    press,
    run,
    worker,
)
from playwright.sync_api import expect

LONG_PATH = "services/billing/src/main/java/org/example/billing/reconciliation/InvoiceReconciliationScheduler.java"
TRACE = f"""[T-1429] The nightly run fails since the upgrade:
```
java.lang.IllegalStateException: no ledger for 2026-12
    at org.example.billing.reconciliation.InvoiceReconciliationScheduler.run({LONG_PATH}:212)
```
This mends it:
diff --git a/ledger.py b/ledger.py
@@ -8,3 +8,3 @@ def ledger(month):
-    return LEDGERS[month]
+    return LEDGERS.setdefault(month, Ledger(month))
"""
BUILDER = f"""mkdir -p {Path(LONG_PATH).parent}; seq -f 'int line%g = 0;' 3000 > {LONG_PATH}
sed -i 's/retries = 3/retries = 5/' settings.toml; {REPORT} 'Raised the retries, and wrote the scheduler.'"""

SMALL_TARGETS = """[...document.querySelectorAll("a:not(.text a), button, input, select, textarea, summary")]
    .filter((it) => it.checkVisibility() && Math.min(it.offsetWidth, it.offsetHeight) < 44).map((it) => it.outerHTML)"""
VIOLATIONS = "axe.run().then((it) => it.violations.map(({id, nodes}) => [id, nodes[0].html, nodes[0].failureSummary]))"


def axe_source():
    """npm puts its packages beside the `.bin` that is on the PATH."""
    files = (Path(folder).parent / "axe-core/axe.min.js" for folder in os.get_exec_path())
    found = next((file for file in files if file.exists()), None)
    assert found, "install axe-core with npm, and put its node_modules/.bin on the PATH"
    return found.read_text()


def look(page, name):
    faults = []
    for width, height, scheme in [(1280, 800, "light"), (1280, 800, "dark"), (390, 844, "dark"), (390, 844, "light")]:
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("[aria-disabled=true]")).to_have_count(0)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
        if (width, scheme) in [(1280, "light"), (390, "dark")]:
            faults += page.evaluate(VIOLATIONS)
    faults += page.evaluate(SMALL_TARGETS)
    assert not faults, (name, faults)


def every_view_fits_and_passes_axe(page):
    Path("settings.toml").write_text("[billing]\nretries = 3\ntimeout = 30\n")
    git("add settings.toml")
    git("commit -m Settings")
    git("remote set-url origin .")
    worker(BUILDER)
    built = run(LAPTOP, "job start builder --as planner --task 'Retry failed invoices'")["job"]["id"]
    run(LAPTOP, f"job wait {built} --as planner")
    mail(TRACE)
    asking = job_of_coder("Move the invoices to the new schema")
    question = "CLARIFICATION_NEEDED: May I drop the old column, or keep it for one release?"
    run(SERVER, f"job report {asking} --as coder --status blocked --summary 'The migration is ready.' --blocker '{question}'")
    run(DESK, "channel post agent-chat-arc --as reviewer", f"[T-1429] I have read {LONG_PATH}. It can be merged.")
    run(SERVER, f"claim take {LONG_PATH} --note 'New errors' --as coder")
    run(SERVER, "handoff save invoices --as coder", "## Next steps\n- Merge")
    job_that_asks()
    expect(page.locator(".approval")).to_be_attached()

    page.reload()
    page.evaluate(axe_source())
    views = [
        ("needs", "May I drop"),
        ("agents", "builder"),
        ("jobs", "Retry failed invoices"),
        (f"jobs/{built}", "retries = 5"),
        ("log", "nightly run"),
        ("topics", "Channels"),
        ("topics/agent-chat-arc", "can be merged"),
        ("thread/T-1429", "can be merged"),
        ("search/ledger", "nightly run"),
        ("claims", "New errors"),
        ("notes", "invoices"),
        ("members", "invited by"),
    ]
    for place, text in views:
        go(page, place)
        expect(page.locator("main")).to_contain_text(text)
        look(page, place.replace(built, "one").replace("/", "-"))

    press(page, "More")
    for link in page.locator("nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    look(page, "menu")
    page.get_by_role("link", name="Jobs").click()
    press(page, "New job")
    page.get_by_label("For", exact=True).select_option("builder@build-server")
    page.get_by_label("Project").select_option("work")
    look(page, "new-job")
    assert page.evaluate("fetch(document.querySelector('[rel=manifest]').href).then((it) => it.json())")["display"] == "standalone"
