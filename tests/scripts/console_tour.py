"""Tests of the console that go through its views, as a person does on an ordinary day."""

import base64
import os
import shlex
import time
from pathlib import Path

from browser import DESK, LAPTOP, MARKUP, PIXEL, SERVER, run, write
from playwright.sync_api import expect

MESSAGES = int(os.environ.get("MESSAGES", "2000"))


def a_person_sees_the_fleet_and_talks_to_it(page):
    for step in [empty_states, thread, agents, attachments, markdown, jobs, job_page, fleet]:
        step(page)


def empty_states(page):
    views = [
        ("2", "3 of 3 agents online, on 3 hosts"),
        ("3", "have no jobs"),
        ("4", "Nothing has been said"),
        ("6", "begins a thread"),
        ("8", "No agent has claimed"),
        ("9", "no handoff notes"),
        ("0", "invited by @desk"),
    ]
    for key, text in views:
        page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(text)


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


def agents(page):
    page.keyboard.press("2")
    expect(page.locator("li", has_text="planner")).to_contain_text("1 unread")
    page.get_by_label("Write to coder@build-server").fill(f"[T-7] {MARKUP}")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("Delivered to coder@build-server")
    mail = run(SERVER, "agent inbox --as coder")["messages"]
    assert [(it["sender"], it["payload"], it["metadata"]["_thread"]) for it in mail] == [("@laptop", f"[T-7] {MARKUP}", "T-7")]
    page.keyboard.press("Escape")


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
    page.get_by_role("button", name="Close").click()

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
    page.get_by_role("button", name="Format").click()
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
    page.get_by_role("link", name="parser-spans").click()
    expect(page.locator(".text")).to_contain_text("- Merge")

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


def a_long_topic_is_paged_and_filtered(page):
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
    for turn in range(2, 6):
        page.get_by_role("button", name="Earlier").click()
        expect(rows.first).to_contain_text(f"build {MESSAGES - 100 * turn} passed")
    expect(rows).to_have_count(300)
    page.get_by_label("Offset").fill("1234")
    page.keyboard.press("Enter")
    expect(page.locator(".marked")).to_contain_text("build 1234 ")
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
