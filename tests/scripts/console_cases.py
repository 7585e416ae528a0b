"""Tests of the console that each hold it to one promise."""

import base64
import os
import signal
import sys
from pathlib import Path

from browser import (
    DESK,
    HUB_ADDRESS,
    HUB_PID,
    LAPTOP,
    PIXEL,
    REPORT,
    SERVER,
    cleanup,
    git,
    go,
    job_of_coder,
    job_that_asks,
    mail,
    press,
    run,
    serve,
    worker,
    write,
)
from playwright.sync_api import expect

DIFF = "diff --git a/a.md b/a.md\n--- a/a.md\n+++ b/a.md\n@@ -1,2 +1,2 @@\n ```\n-old\n+new\n"


def post(text, flags=""):
    return run(SERVER, f"channel post builds --ensure-topic --as coder {flags}", text)


def post_lines(lines, flags=""):
    post("".join(f"{line}\n" for line in lines), f"--lines {flags}")


def a_message_is_shown_as_written(page):
    texts = [
        DIFF + "done",
        r"build/*/tmp/* __init__.py C:\Users\me\.ssh",
        "[T-1]: done",
        "[the parser](src/parser.rs) at https://example.org/run.\n```sh\nrm -r *\n```\n<b>end</b>",
        "שלום, עולם!",
    ]
    for text in texts:
        mail(text)
    expect(page.locator(".text")).to_have_count(len(texts))
    assert sorted(page.locator(".text").all_text_contents()) == sorted(texts)
    expect(page.locator(".added")).to_have_text("+new")
    expect(page.locator(".removed")).to_have_text("-old")
    expect(page.locator(".text a")).to_have_attribute("href", "https://example.org/run")
    expect(page.locator(".text", has_text="שלום")).to_have_css("direction", "rtl")


def a_draft_belongs_to_its_message(page):
    mail("May I drop the table?")
    post("Who has the key?", "--mention @laptop")
    private, public = page.locator("li", has_text="drop the table"), page.locator("li", has_text="the key")
    box = page.get_by_label("Message", exact=True)

    press(private, "Reply")
    expect(page.get_by_role("dialog")).to_contain_text("This is private, for coder@build-server")
    box.fill("Yes, go ahead")
    page.reload()
    press(public, "Reply")
    expect(page.get_by_role("dialog")).to_contain_text("Everyone who can read builds")
    expect(box).to_have_value("")
    page.keyboard.press("Escape")
    press(private, "Reply")
    expect(box).to_have_value("Yes, go ahead")


def mail_to_an_owned_host_can_be_answered(page):
    run(SERVER, "owner clear")
    run(SERVER, "owner set @laptop")
    run(LAPTOP, "owner accept @build-server")
    asked = run(SERVER, "send @build-server 'Which port?' --as coder")["id"]
    press(page.locator("li", has_text="Which port?"), "Reply")
    write(page, "443")
    expect(page.get_by_role("status")).to_contain_text("Delivered")
    assert run(SERVER, f"agent status {asked} --as coder")["answer"]["payload"] == "443"


def nothing_moves_while_mail_arrives(page):
    job = job_of_coder("Link it")
    run(SERVER, f"job report {job} --as coder --status blocked --summary 'It does not link.' --blocker 'No linker'")
    mail("a long line of a stack trace\n" * 90 + "the last line")
    row = page.locator("li", has_text="stack trace")
    press(row, "Show all")
    expect(row).to_contain_text("the last line")
    mark = row.get_by_role("button", name="Mark as read")
    mark.focus()
    row.locator(".text").evaluate("text => getSelection().selectAllChildren(text)")
    place = mark.bounding_box()

    for count in [3, 4]:
        mail("Something else")
        expect(page.locator(".needs > li")).to_have_count(count)
    assert mark.bounding_box() == place
    assert "the last line" in page.evaluate("String(getSelection())")
    expect(mark).to_be_focused()
    expect(mark).to_be_enabled()

    page.keyboard.press("Enter")
    expect(row).to_have_count(0)
    expect(page.locator("main")).to_be_focused()
    assert len(run(LAPTOP, "job list --as planner")["jobs"]) == 1


def the_log_holds_news_back_while_it_is_read(page):
    post("first")
    go(page, "log")
    page.get_by_text("first").select_text()
    post("second")
    news = page.get_by_role("button", name="Show 1 new message")
    expect(news).to_be_visible()
    expect(page.locator(".text")).to_have_text(["first"])
    news.click()
    expect(page.locator(".text")).to_have_text(["second", "first"])


def a_double_tap_marks_one_message(page):
    mail("one")
    mail("two")
    marks = page.get_by_role("button", name="Mark as read")
    expect(marks).to_have_count(2)
    expect(marks.first).to_be_enabled()
    place = marks.first.bounding_box()

    # The second tap comes just as the other message has taken the first one's place.
    page.evaluate(
        """({x, y}) => new Promise((done) => {
            const tap = () => document.elementFromPoint(x + 9, y + 9).click();
            const list = document.querySelector(".needs");
            new MutationObserver(() => done(tap())).observe(list, {childList: true});
            tap();
            tap();
        })""",
        place,
    )
    expect(marks).to_be_enabled()
    assert len(run(LAPTOP, "agent inbox --peek --as @laptop")["messages"]) == 1


def an_action_is_locked_while_the_hub_hangs(page):
    job = job_that_asks()
    approve, deny = (page.get_by_role("button", name=name) for name in ["Approve", "Deny"])
    expect(approve).to_be_enabled()

    os.kill(int(HUB_PID), signal.SIGSTOP)
    cleanup.callback(os.kill, int(HUB_PID), signal.SIGCONT)
    approve.click()
    expect(page.locator(".approval")).to_contain_text("Waiting for the hub")
    expect(deny).to_be_disabled()
    expect(page.locator("#outage")).to_contain_text("The hub does not answer")

    os.kill(int(HUB_PID), signal.SIGCONT)
    go(page, f"jobs/{job}")
    expect(page.locator("main")).to_contain_text("I was told allow_once")


def a_follow_up_that_is_sent_again_is_stored_once(page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    job = job_of_coder("Bump the toolchain")
    go(page, f"jobs/{job}")
    page.route("**/send?*", lose_the_answer, times=1)
    press(page, "Follow up")
    page.get_by_label("Message", exact=True).fill("Use lld.")
    press(page, "Send")
    expect(page.get_by_role("dialog")).to_contain_text("It may have been done")

    page.reload()
    press(page, "Follow up")
    press(page, "Send")
    expect(page.get_by_role("status")).to_contain_text("delivered")
    assert [turn["payload"] for turn in run(LAPTOP, f"job get {job} --as planner")["turns"]].count("Use lld.") == 1


def every_list_has_a_way_to_its_end(page):
    def page_to(label, text, rows):
        found = page.locator("main").get_by_text(text, exact=True)
        expect(rows.first).to_be_attached()
        while not found.count():
            shown = rows.count()
            press(page, label)
            expect(rows.nth(shown)).to_be_attached()

    rows = page.locator("main li")
    post("the very first")
    post_lines([f"[T-{n}] thread {n}" for n in range(1, 211)])
    post_lines([f"[T-1] step {n}" for n in range(700)])
    post_lines([f"mail {n}" for n in range(111)], "--mention @laptop")
    page.reload()
    expect(rows.first.locator(".text")).to_have_text("mail 110")
    page_to("Older mail", "mail 0", rows)

    go(page, "log")
    expect(page.locator("h1")).to_have_text("Log")
    page_to("Older", "the very first", rows)
    page.get_by_label("Task id").fill("t-7")
    page.keyboard.press("Enter")
    expect(rows.locator(".text")).to_have_text(["[T-7] thread 7"])

    go(page, "thread")
    expect(page.locator("h1")).to_have_text("Threads")
    for count in [100, 200]:
        expect(rows).to_have_count(count)
        press(page, "Older")
    expect(rows).to_have_count(210)
    go(page, "thread/T-1")
    expect(page.get_by_text("[T-1] step 699")).to_be_in_viewport()
    page_to("Earlier", "[T-1] thread 1", rows)


def a_failure_outlasts_many_newer_jobs(page):
    failed = job_of_coder("Link it")
    run(SERVER, f"job report {failed} --as coder --status blocked --summary 'It does not link.' --blocker 'No linker'")
    for number in range(260):
        started = page.request.post(f"{page.url}v1/jobs?target=reviewer", data=f"Task {number}")
        assert started.ok, started.text()
    page.reload()
    expect(page.locator(".failure")).to_contain_text("No linker")

    go(page, "jobs")
    expect(page.locator("main h2")).to_have_text(["Not yet accepted"])
    press(page, "Older jobs")
    press(page, "Older jobs")
    expect(page.locator("main h2")).to_have_text(["Not yet accepted", "Failed"])


def a_mere_approver_is_offered_no_answer(page):
    run(DESK, "owner drop @laptop")
    agent = Path(__file__).with_name("asking_agent.py")
    serve(SERVER, f"worker --name migrator --root {Path.cwd()} --approver @laptop --acp -- {sys.executable} {agent} blocked")
    job = run(DESK, "job start migrator --no-code --as reviewer --task Upgrade")["job"]["id"]
    expect(page.locator(".approval")).to_be_visible()
    go(page, f"jobs/{job}")
    expect(page.locator("h1")).to_contain_text(job)
    press(page, "Approve")
    expect(page.locator("main")).to_contain_text("Only reviewer@desk, or the person on either side, can answer")
    expect(page.locator(".actions button")).to_have_count(0)


def a_message_opens_in_its_context(page):
    post_lines([f"build {n} {'broke' if n == 150 else 'passed'}" for n in range(400)])
    post("I mended it", "--reply-to 150")
    go(page, "search/broke")
    expect(page.locator("main li")).to_have_count(1)
    post("It broke again")
    press(page, "Search")
    expect(page.locator("main li")).to_have_count(2)

    page.get_by_role("link", name="#150").click()
    expect(page.locator(".marked")).to_contain_text("build 150 broke")
    for text in ["build 149 passed", "build 150 broke", "build 151 passed"]:
        expect(page.get_by_text(text)).to_be_in_viewport()
    press(page, "Go live")
    page.get_by_role("link", name="re #150").click()
    expect(page.get_by_text("build 150 broke")).to_be_in_viewport()


def projects_have_names_and_notes_have_versions(page):
    run(SERVER, "claim take src/parser --as coder")
    for text in ["First thoughts", "Second thoughts"]:
        run(SERVER, "handoff save parser --as coder", text)
    for view in ["claims", "notes"]:
        go(page, view)
        expect(page.locator("main")).to_contain_text("coder@build-server")
        expect(page.locator("main h2")).to_have_text("work")

    page.get_by_role("link", name="parser").click()
    expect(page.locator(".text")).to_contain_text("Second thoughts")
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".text")).to_contain_text("First thoughts")


def a_tail_is_as_after_a_reload(page):
    post_lines([f"line {n}" for n in range(30)] + ["a slip"])
    go(page, "topics/builds")
    rows = page.locator(".log li")
    expect(rows.last).to_contain_text("a slip")
    run(SERVER, "channel redact builds 30 --as coder")
    expect(rows.nth(30)).to_contain_text("Redacted.")

    Path("dot.png").write_bytes(base64.b64decode(PIXEL))
    post("a picture", "--attach dot.png")
    expect(page.locator(".preview")).to_have_js_property("naturalWidth", 1)
    post("after the picture")
    expect(page.get_by_text("after the picture")).to_be_in_viewport()

    page.get_by_label("Words").fill("needle")
    page.get_by_label("Task id").fill("bd-a1b2")
    press(page, "Show")
    expect(page.get_by_role("log")).to_contain_text("No message fits")
    post("a needle in no thread")
    post("[bd-a1b2] " + "hay " * 600 + "needle")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("bd-a1b2")


def only_what_can_work_is_offered(page):
    worker("echo 'It went wrong'; exit 1", "--allow planner")
    go(page, "agents")
    expect(page.locator("li", has_text="builder").get_by_role("button")).to_have_text(["New job", "Start an agent"])

    # The worker serves the planner, and not the person at the console.
    refused = run(LAPTOP, "job start builder --no-code --as @laptop --task Mine")["job"]["id"]
    go(page, f"jobs/{refused}")
    expect(page.locator("main .chip").first).to_have_text("Rejected")
    # That is the next step once the worker's owner has allowed them.
    expect(page.locator(".actions button")).to_have_text(["Retry"])

    failed = run(LAPTOP, "job start builder --no-code --as planner --task Theirs")["job"]["id"]
    go(page, f"jobs/{failed}")
    expect(page.locator("main .chip").first).to_have_text("Failed")
    press(page, "Retry")
    expect(page.locator("h1")).not_to_contain_text(failed)
    expect(page.get_by_label("Output")).to_contain_text("It went wrong")
    # A worker with no `--resume` takes no follow-ups.
    expect(page.locator("main .chip").first).to_have_text("Failed")
    expect(page.locator(".actions button")).to_have_text(["Retry"])


def a_job_is_started_with_files_and_reviewed(page):
    git("checkout -b parser")
    git("remote set-url origin .")
    worker(f"""cat > brief.txt; wc -c < "$(grep -o '/.*notes' brief.txt)" > size.txt; seq 30000; {REPORT} Counted""")
    go(page, "jobs")
    press(page, "New job")
    page.get_by_label("Task").fill("Count the bytes")
    page.get_by_label("For", exact=True).select_option("builder@build-server")
    page.get_by_label("Project").select_option("work")
    page.get_by_label("Branch").fill("parser")
    page.get_by_label("Files").set_input_files({"name": ".notes", "mimeType": "text/plain", "buffer": b"x" * 2_500_000})
    press(page, "Start job")

    expect(page.locator("main .chip").first).to_have_text("Completed")
    expect(page.locator(".facts")).to_contain_text("parser at ")
    expect(page.locator(".file summary code")).to_have_text(["brief.txt", "size.txt"])
    expect(page.locator(".file .added").last).to_have_text("+2500000")
    expect(page.locator("main")).to_contain_text("bytes are not kept")

    press(page, "Next job")
    page.get_by_label("Task").fill("Review the count")
    page.get_by_label("For", exact=True).select_option("tag:review")
    press(page, "Start job")
    page.locator("li", has_text="Before").get_by_role("link", name="Count the bytes").click()
    expect(page.locator("li", has_text="Review the count")).to_contain_text("After")


def the_page_says_what_is_wrong(page):
    go(page, "topics/%E0")
    expect(page.locator("h1")).to_have_text("No such page")
    go(page, "jobs/0123456789ab")
    expect(page.locator(".error")).to_contain_text("0123456789ab")
    expect(page.locator(".error")).not_to_contain_text("/v1/")

    worker("true")
    go(page, "agents")
    press(page, "Start an agent")
    page.get_by_label("Task").fill("Carry on")
    press(page, "Start agent")
    expect(page.get_by_role("dialog")).to_contain_text("has not started")
    page.keyboard.press("Escape")

    run(DESK, "hub revoke @laptop")
    expect(page.locator("h1")).to_have_text("No longer a member")


def the_page_returns_with_the_hub(page):
    post("before the outage")
    go(page, "topics/builds")
    press(page, "New post")
    os.kill(int(HUB_PID), signal.SIGKILL)
    expect(page.locator("#outage")).to_contain_text("The hub does not answer")
    page.get_by_label("Message", exact=True).fill("during the outage")
    press(page, "Send")
    expect(page.get_by_role("dialog")).to_contain_text("nothing was sent")

    serve(DESK, f"hub start --listen {HUB_ADDRESS}")
    expect(page.locator("#outage")).to_be_hidden()
    write(page, "after the outage")
    expect(page.locator(".log .text")).to_have_text(["before the outage", "after the outage"])
