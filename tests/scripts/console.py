"""Uses the console in Chromium as the person at `laptop`. tests/http/console.rs has started the hub and three agents."""

import base64
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

DESK, SERVER, HUB_PID, HUB_ADDRESS = sys.argv[1:]
LAPTOP = os.environ["TERMLINK_HOME"]
MESSAGES = int(os.environ.get("MESSAGES", "2000"))
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def start(home, line):
    words = ["termlink", "--json", *shlex.split(line)]
    return subprocess.Popen(words, env=os.environ | {"TERMLINK_HOME": home}, stdin=-1, stdout=-1, text=True)


def run(home, line, stdin=""):
    command = start(home, line)
    document = json.loads(command.communicate(stdin)[0])
    assert document["ok"], document
    return document


def serve(cleanup, home, line):
    server = start(home, line)
    cleanup.callback(server.kill)
    return json.loads(server.stdout.readline())


def shoot(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def write(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def empty_states(page):
    views = [
        ("2", "3 of 3 agents online, on 3 hosts"),
        ("3", "termlink job start"),
        ("4", "Nothing has been said"),
        ("6", "begins a thread"),
        ("8", "No agent has claimed"),
        ("9", "no handoff notes"),
        ("0", "invited by @desk"),
    ]
    for key, text in views:
        page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(text)
    shoot(page, "members")


def thread(page):
    asked = run(LAPTOP, "agent contact coder --as planner -m '[T-1429] The parser is yours. Keep the error spans; the editor needs them.'")
    run(SERVER, f"agent reply {asked['id']} --as coder -m 'Done on parser-spans: 41 tests pass. One grammar rule is ambiguous.'")
    run(LAPTOP, "agent contact reviewer --as planner -m '[T-1429] Please review parser-spans before the release.'")
    run(DESK, "agent inbox --as reviewer")
    run(DESK, "channel post agent-chat-arc --as reviewer --mention @laptop --payload '[T-1429] It reads well. May I merge it today?'")
    page.keyboard.press("1")
    page.get_by_role("link", name="T-1429").click()
    for receipt in ["coder@build-server answered", "reviewer@desk read it", "@laptop has yet to read it"]:
        expect(page.locator(".timeline")).to_contain_text(receipt)
    page.get_by_role("button", name="Reply").click()
    write(page, "Yes, merge it.")
    expect(page.locator(".timeline")).to_contain_text("@laptop answered")
    assert run(DESK, "agent inbox --as reviewer")["messages"][0]["payload"] == "Yes, merge it."
    shoot(page, "thread")


def agents(page):
    page.keyboard.press("2")
    expect(page.locator("li", has_text="planner")).to_contain_text("1 unread")
    page.locator("li", has_text="coder").get_by_role("button").press("Enter")
    page.get_by_label("Task id").fill("not a task")
    page.get_by_label("Message", exact=True).fill("x")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("dialog .error")).to_contain_text("not a task")
    shoot(page, "composer")
    page.keyboard.press("Escape")
    page.locator("li", has_text="coder").get_by_role("button").click()
    expect(page.get_by_label("Message", exact=True)).to_have_value("x")
    page.get_by_label("Task id").fill("t-7")
    write(page, MARKUP)
    expect(page.get_by_role("status")).to_contain_text("Delivered to coder@build-server")
    mail = run(SERVER, "agent inbox --as coder")["messages"]
    assert [(it["sender"], it["payload"], it["metadata"]["_thread"]) for it in mail] == [("@laptop", MARKUP, "T-7")]
    shoot(page, "agents")


def attachments(page):
    Path("notes.txt").write_text("attached")
    run(SERVER, "agent contact @laptop --as coder -m 'See the notes.' --attach notes.txt")
    page.keyboard.press("1")
    expect(page.locator("main")).to_contain_text("notes.txt · 8 bytes")
    page.get_by_role("button", name="Fetch to this host").click()
    assert Path(page.locator("main code").inner_text()).read_text() == "attached"
    page.get_by_role("button", name="Mark as read").click()
    expect(page.locator("main")).to_contain_text("Nothing needs you")


def jobs(page):
    ids = [run(LAPTOP, f"job start coder --as planner --task '{task}'")["job"]["id"] for task in ["Restyle the header", "Port the lexer"]]
    for job in ids:
        run(SERVER, f"job accept {job} --as coder")
    run(SERVER, f"job report {ids[0]} --as coder --status blocked --summary 'Two designs fit.' --blocker 'CLARIFICATION_NEEDED: Which colour?'")
    page.keyboard.press("3")
    expect(page.locator("main h2")).to_have_text(["Waiting for an answer", "Working"])
    shoot(page, "jobs")
    page.keyboard.press("1")
    expect(page).to_have_title("(1) Needs you · termlink")
    expect(page.locator("nav .count:not(:empty)")).to_have_text(["1", "2"])
    page.get_by_role("button", name="Answer").click()

    # Someone else answers while the dialog is open, and the job asks again.
    request = run(LAPTOP, f"job get {ids[0]} --as planner")["job"]["request"]
    run(LAPTOP, f"job respond {ids[0]} Blue --request {request} --as planner")
    run(SERVER, f"job report {ids[0]} --as coder --status blocked --summary 'Blue is taken.' --blocker 'CLARIFICATION_NEEDED: Which other?'")
    page.get_by_label("Message", exact=True).fill("Red.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Which other?")
    page.get_by_role("button", name="Cancel", exact=True).click()

    expect(page.locator("main")).to_contain_text("Which other?")
    page.get_by_role("button", name="Answer").click()
    write(page, "Teal.")
    expect(page).to_have_title("Needs you · termlink")
    page.keyboard.press("3")
    expect(page.locator("main h2")).to_have_text(["Working"])
    assert "Teal." in [it["payload"] for it in run(SERVER, "agent inbox --as coder")["messages"]]


def markdown(page):
    Path("dot.png").write_bytes(base64.b64decode(PIXEL))
    body = "**Done.** See [the run](https://example.org/run) ![x](https://example.org/x.png) [y](javascript:1)\n\n```\ncargo test\n```\n"
    run(SERVER, "agent contact @laptop --as coder --attach dot.png", body)
    expect(page.locator(".markdown strong")).to_have_text("Done.")
    expect(page.locator(".markdown pre")).to_have_text("cargo test")
    expect(page.locator(".markdown a")).to_have_text(["the run", "x"])
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.get_by_role("link", name="dot.png").click()
    assert Path(download.value.path()).read_bytes() == base64.b64decode(PIXEL)
    page.get_by_role("button", name="Mark as read").click()


def job_page(page):
    job = run(LAPTOP, "job start coder --as planner --task 'Bump the toolchain'")["job"]["id"]
    run(SERVER, f"job accept {job} --as coder")
    run(SERVER, f"job report {job} --as coder --status blocked --summary 'It does not link.' --blocker 'No linker'")
    page.keyboard.press("1")
    expect(page.locator(".failure")).to_contain_text("No linker")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("main .chip").first).to_have_text("Not yet accepted")

    run(SERVER, f"job accept {page.url.split('/')[-1]} --as coder")
    page.get_by_role("button", name="Follow up").click()
    write(page, "Use lld.")
    expect(page.locator("main")).to_contain_text("Use lld.")
    shoot(page, "job")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Cancel job").click()
    expect(page.locator("main .chip").first).to_have_text("Canceled")
    page.keyboard.press("1")
    expect(page.locator("main")).to_contain_text("Nothing needs you")


def fleet(page):
    run(SERVER, "claim take src/parser --note 'New errors' --as coder")
    run(SERVER, "handoff save parser-spans --as coder", "## Next steps\n- Merge")
    for key, text in [("4", "The parser is yours"), ("6", "T-1429"), ("8", "New errors"), ("9", "parser-spans")]:
        page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(text)
        shoot(page, f"view-{key}")
    page.get_by_role("link", name="parser-spans").click()
    expect(page.locator(".markdown li")).to_have_text("Merge")

    page.keyboard.press("7")
    page.get_by_label("Words").fill("ambiguous grammar")
    page.keyboard.press("Enter")
    expect(page.locator("main li")).to_have_count(1)

    run(DESK, "channel create plans --private --as @desk")
    page.evaluate("location.hash = 'topics/plans'")
    expect(page.locator("main")).to_contain_text("This topic is locked")
    page.evaluate("location.hash = 'topics/agent-chat-arc'")
    page.get_by_role("button", name="New post").click()
    write(page, "Freeze at noon.")
    expect(page.locator(".log li").last).to_contain_text("Freeze at noon.")


def long_topic(page):
    run(DESK, "channel post builds --ensure-topic --lines --as @desk", "".join(f"build {n} passed\n" for n in range(MESSAGES)))
    page.keyboard.press("5")
    log, rows = page.get_by_role("log"), page.locator(".log li")
    page.get_by_role("link", name="builds").wait_for()
    began = time.monotonic()
    page.get_by_role("link", name="builds").click()
    expect(rows.last).to_contain_text(f"build {MESSAGES - 1} passed")
    print(f"a topic of {MESSAGES} messages opened in {time.monotonic() - began:.2f} s")
    run(SERVER, f"channel post builds --as coder --payload {shlex.quote(MARKUP)}")
    expect(rows.last.locator(".text")).to_have_text(MARKUP)
    expect(rows.last).to_be_in_viewport()
    expect(log.locator("img, script")).to_have_count(0)
    page.get_by_text("Readers and invariants").click()
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_text("holds", exact=True)).to_have_count(5)
    shoot(page, "topic")
    for turn in range(2, 6):
        page.get_by_role("button", name="Earlier").click()
        expect(rows.first).to_contain_text(f"build {MESSAGES - 100 * turn} passed")
    expect(rows).to_have_count(300)
    page.get_by_label("Offset").fill("1234")
    page.keyboard.press("Enter")
    expect(rows.first).to_contain_text("build 1234 ")
    page.get_by_role("button", name="Go live").click()
    expect(rows.last).to_contain_text(MARKUP)
    filters(page, rows)


def filters(page, rows):
    def show(name, value):
        page.get_by_label(name).fill(value)
        page.keyboard.press("Enter")

    show("Words", "PASSED")
    expect(rows.last).to_contain_text(f"build {MESSAGES - 1} passed")
    shown = rows.count()
    page.get_by_role("button", name="Earlier").click()
    expect(rows.nth(shown)).to_be_attached()
    show("Words", "")
    show("Sender", "coder")
    expect(rows).to_have_count(1)
    run(DESK, "channel post builds --as @desk --payload other")
    run(SERVER, "channel post builds --as coder --payload 'still \u202elive'")
    expect(rows.locator(".text")).to_have_text([MARKUP, "still \\u{202e}live"])
    show("Sender", "")
    expect(rows).to_have_count(100)


def outage(page, cleanup):
    os.kill(int(HUB_PID), signal.SIGKILL)
    expect(page.locator("#outage")).to_contain_text("Reconnecting")
    page.set_viewport_size({"width": 380, "height": 760})
    page.emulate_media(color_scheme="dark")
    shoot(page, "narrow-dark-outage")
    serve(cleanup, DESK, f"hub start --listen {HUB_ADDRESS}")
    run(DESK, "channel post builds --payload 'after the outage' --as @desk")
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.locator(".log li").last).to_contain_text("after the outage")
    for view, text in [("agents", "online"), ("jobs", "Working"), ("topics", "builds"), ("members", "joined"), ("thread/T-1429", "merge")]:
        page.evaluate("view => location.hash = view", view)
        expect(page.locator("main")).to_contain_text(text)
        shoot(page, "narrow-dark-" + view.split("/")[0])


with ExitStack() as cleanup, sync_playwright() as playwright:
    url = serve(cleanup, LAPTOP, "console")["url"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page, faults = browser.new_page(viewport={"width": 1180, "height": 720}), []
    expect.set_options(timeout=60_000)
    page.on("pageerror", faults.append)
    # The browser logs the refusals of a bad task id and a locked topic, which the page has shown.
    page.on("console", lambda line: line.type == "error" and "status of 40" not in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.goto(url)
    expect(page.locator("main")).to_contain_text("Nothing needs you")
    for step in [empty_states, thread, agents, attachments, markdown, jobs, job_page, fleet, long_topic]:
        step(page)
    outage(page, cleanup)
    assert not faults, faults
