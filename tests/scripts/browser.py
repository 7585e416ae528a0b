"""What the console's browser tests share. tests/http/console.rs has started a hub, and joined three hosts of one person."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import expect

TEST, DESK, SERVER, HUB_PID, HUB_ADDRESS = sys.argv[1:]
LAPTOP = os.environ["TERMLINK_HOME"]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
REPORT = "termlink job report $TERMLINK_JOB --status completed --summary"

cleanup = ExitStack()


def start(home, line):
    words = ["termlink", "--json", *shlex.split(line)]
    return subprocess.Popen(words, env=os.environ | {"TERMLINK_HOME": home}, stdin=-1, stdout=-1, text=True)


def run(home, line, stdin=""):
    document = json.loads(start(home, line).communicate(stdin, timeout=120)[0])
    assert document["ok"], document
    return document


def serve(home, line):
    server = start(home, line)
    cleanup.callback(server.terminate)
    document = json.loads(server.stdout.readline())
    assert document["ok"], document
    return document


def mail(text):
    return run(SERVER, "agent contact @laptop --as coder", text)


def job_of_coder(task):
    job = run(LAPTOP, f"job start coder --as planner --task '{task}'")["job"]["id"]
    run(SERVER, f"job accept {job} --as coder")
    return job


def worker(script, flags=""):
    """Starts builder@build-server, which runs a shell script in the project `work`."""
    path = Path("../builder.sh").resolve()
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    serve(SERVER, f"worker --name builder --root {Path.cwd()} {flags} -- {path}")


def job_that_asks():
    """Starts a job that waits for the approval of the person at the console."""
    agent = Path(__file__).with_name("asking_agent.py")
    serve(DESK, f"worker --name migrator --root {Path.cwd()} --approver @laptop --acp -- {sys.executable} {agent}")
    return run(LAPTOP, "job start migrator --no-code --as planner --task 'Upgrade the staging database'")["job"]["id"]


def git(line):
    subprocess.run(["git", *shlex.split(line)], check=True, capture_output=True)


def go(page, place):
    page.evaluate("place => location.hash = place", place)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def write(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
