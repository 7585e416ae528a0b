"""Has a released termlink write one of the fixtures in tests/data/, whose README says how to run this.

It starts itself again in private namespaces, so that nothing of this machine gets into the data.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

ROOT = Path("/srv")
DATABASE = "postgres://termlink@127.0.0.1:5432/postgres?sslmode=disable"
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"))
# The hosts' clocks start on 15 January 2025 at noon, so that the data lies in every tester's past.
CLOCK = {
    "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
    "FAKETIME": f"{1736942400 - int(time.time()):+}",
    "DONT_FAKE_MONOTONIC": "1",
}
CENTURY = "36500d"
LONG_WAIT = f"--allow-offline --lease {CENTURY} --accept-within {CENTURY}"

# A job's program. With `late` in its brief, it ends only once the hub has stopped.
BUILDER = """
if grep -q late; then touch started; until [ -e go ]; do sleep 0.1; done; fi
echo compiling; echo Status: completed; echo Summary: built
"""

# An agent that speaks the Agent Client Protocol, and asks before it runs one command.
ASKER = """
import json, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def read(): return json.loads(sys.stdin.readline())
send(id=read()["id"], result={"protocolVersion": 1, "agentCapabilities": {}})
send(id=read()["id"], result={"sessionId": "session-1"})
prompt = read()
call = {"toolCallId": "1", "title": "Run a command", "rawInput": {"command": "make test"}}
options = [{"optionId": "yes", "name": "Allow", "kind": "allow_once"}, {"optionId": "no", "name": "Reject", "kind": "reject_once"}]
send(id="ask", method="session/request_permission", params={"toolCall": call, "options": options})
text = "Status: completed\\nSummary: told " + read()["result"]["outcome"]["optionId"]
send(method="session/update", params={"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}})
send(id=prompt["id"], result={"stopReason": "end_turn"})
sys.stdin.read()
"""

# What a command prints about the present moment, and not about the data.
VOLATILE = {"last_seen", "uptime", "path", "outdated", "warnings"}


class Host:
    def __init__(self, name):
        self.name = name
        self.root = ROOT / name
        self.home = self.root / "termlink"
        self.work = self.root / "work"
        self.work.mkdir(parents=True)
        self.environment = {**os.environ, **CLOCK, "HOME": str(self.root / "home"), "TERMLINK_HOME": str(self.home)}

    def shell(self, line, stdin="", check=True):
        done = subprocess.run(line, check=False, shell=True, input=stdin, text=True, capture_output=True, cwd=self.work, env=self.environment, timeout=120)
        assert done.returncode == 0 or not check, f"{self.name}$ {line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def lines(self, line, stdin=""):
        return [json.loads(printed) for printed in self.shell(f"termlink --json {line}", stdin).splitlines()]

    def run(self, line, stdin=""):
        return self.lines(line, stdin)[0]

    def spawn(self, line):
        words = ["termlink", "--json", *shlex.split(line)]
        process = subprocess.Popen(words, text=True, stdout=subprocess.PIPE, cwd=self.work, env=self.environment)
        assert json.loads(process.stdout.readline())["ok"], line
        return process

    def clone(self, directory, remote):
        self.shell(f"git init -q -b main {directory} && git -C {directory} remote add origin {remote}")
        self.shell(f"git -C {directory} -c user.name=test -c user.email=test@example.org commit -q --allow-empty -m start")


class Fleet:
    def __init__(self, store):
        self.on_postgres = store == "postgres"
        self.desk, self.laptop, self.server, self.stolen = map(Host, ["desk", "laptop", "server", "stolen"])
        self.version = self.desk.shell("termlink --version").split()[1]
        self.is_first = self.version == "0.1.0"
        self.flags = "--listen 127.0.0.1:9100 --name desk --max-topics 5000"
        # The ids and secrets that the tests need.
        self.names = {}

    def start_hub(self):
        self.hub = self.desk.spawn(f"hub start {self.flags}")

    def stop_hub(self):
        stop(self.hub)

    def history(self):
        """A salvage and a restore. They come first, since they void invites and reset retention."""
        desk = self.desk
        self.start_hub()
        desk.run("channel create salvaged")
        for body in ["before", "unreadable", "after"]:
            desk.run(f"channel post salvaged --payload {body}")
        self.stop_hub()

        segment = desk.home / "hub/log/0000000000.seg"
        segment.write_bytes(segment.read_bytes().replace(b"unreadable", b"UNREADABLE"))
        desk.shell("termlink hub check --salvage salvage; termlink hub restore salvage")
        if self.on_postgres:
            desk.run(f"hub migrate --store {DATABASE}")
            self.flags += f" --store {DATABASE}"
        self.start_hub()

    def members(self):
        desk = self.desk
        for host in [self.laptop, self.server, self.stolen]:
            mine = "--mine" if host is self.laptop and not self.is_first else ""
            host.run(f"join {desk.run(f'hub invite {mine}')['invite']} --name {host.name}")
        for host, agent in [(desk, "alice"), (desk, "banned"), (desk, "retired"), (self.laptop, "carol"), (self.stolen, "thief")]:
            host.run(f"channel post agent-chat-arc --payload 'hello from {agent}' --as {agent}")
        stop(self.laptop.spawn("register --name bob --tag review"))

        desk.run("hub revoke @stolen")
        desk.run("hub revoke banned@desk")
        desk.run("agent retire retired")
        self.names["open_invite"] = desk.run(f"hub invite --ttl {CENTURY} --uses 2")["invite"]
        withdrawn = desk.run(f"hub invite --ttl {CENTURY} --admin")
        desk.run(f"hub invite --revoke {withdrawn['id']}")
        self.names["withdrawn_invite"] = withdrawn["invite"]

        if not self.is_first:
            desk.run("agent retire banned")
            invite = desk.run(f"hub invite --ephemeral --ttl {CENTURY} --retire-after {CENTURY}")["invite"]
            Host("runner").run(f"join {invite}")

    def topics(self):
        desk = self.desk
        desk.run("channel create news --description 'What happened'")
        desk.lines("channel post news --lines", "one\nhunter2\nthree\n")
        desk.run("channel redact news 1")
        desk.run("channel post news --payload four --client-msg-id four --msg-type status --metadata build=7 --reply-to 0")
        self.laptop.lines("channel subscribe news --resume --limit 1 --as bob")
        self.names["tail_url"] = desk.run(f"channel url news --cursor 0 --ttl {CENTURY}")["url"]

        desk.run("channel create plans --private")
        desk.run("channel post plans --payload private")
        for line in ["allow plans bob --read-only", "allow plans carol", "deny plans carol"]:
            desk.run(f"channel {line}")

        for topic, retention in [("trimmed", "messages:2"), ("latest", "latest"), ("dated", "days:36500")]:
            desk.run(f"channel create {topic}")
            for body in ["one", "two", "three"]:
                desk.run(f"channel post {topic} --payload {body} --client-msg-id {body}")
            desk.run(f"channel set {topic} --retention {retention}")
        wait_until(lambda: desk.run("channel info trimmed")["count"] == 2 and desk.run("channel info latest")["count"] == 1)

        for topic, flags in [("deleted", ""), ("deleted-private", "--private")]:
            desk.run(f"channel create {topic} {flags}")
            desk.run(f"channel post {topic} --payload green --client-msg-id build-7")
            desk.run(f"channel delete {topic}")

    def mail(self):
        desk, laptop = self.desk, self.laptop
        (desk.work / "plan.txt").write_text("the plan\n")
        send = "agent contact bob --allow-offline --as alice -m"
        self.names["answered"] = desk.run(f"{send} '[T-7] see this' --attach plan.txt")["id"]
        laptop.run("agent inbox --as bob")
        laptop.run(f"agent reply {self.names['answered']} -m seen --as bob")
        self.names["unread"] = desk.run(f"{send} 'left unread' --attach plan.txt")["id"]

        # So much unread mail that the hub keeps queues for it.
        desk.run("channel create backlog")
        desk.lines("channel post backlog --lines --mention carol", "".join(f"{number}\n" for number in range(40)))
        laptop.run("agent inbox --limit 1 --as carol")

    def harness(self):
        """An agent whose hooks have woken it for mail, and which has then written to another."""
        project = self.laptop.work / "café"
        project.mkdir()
        self.laptop.shell("cd café && termlink setup gemini")
        harness = subprocess.Popen(["sh"], text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=project, env=self.laptop.environment)

        def under_harness(line):
            print(f"{line} | tr -d '\\n'; echo", file=harness.stdin, flush=True)
            return harness.stdout.readline()

        def hook(event):
            fields = json.dumps({"hook_event_name": event, "session_id": "session-1", "cwd": str(project)})
            return under_harness(f"echo '{fields}' | TERMLINK_TIMEOUT=60 termlink hook gemini")

        hook("SessionStart")
        name = self.names["harness_agent"] = json.loads(under_harness("termlink whoami --json"))["display_name"]
        self.names["notified"] = self.desk.run(f"agent contact {name} -m 'wake up' --as alice")["id"]
        wait_until(lambda: "1 message" in hook("AfterAgent"))
        wait_until(lambda: self.desk.run(f"agent status {self.names['notified']} --as alice")["state"] == "notified")
        assert "delivered" in under_harness("termlink agent contact alice --allow-offline -m awake")
        harness.communicate()
        wait_until(lambda: not self.desk.run(f"discover --name {name}")["sessions"])

    def start_job(self, key, target, flags=LONG_WAIT):
        self.names[key] = self.desk.run(f"job start {target} --task {key} {flags} --as alice")["job"]["id"]
        return self.names[key]

    def jobs(self):
        desk, laptop = self.desk, self.laptop
        ask = "--status blocked --summary Stuck --blocker 'CLARIFICATION_NEEDED: Which port?'"
        for key, steps in {
            "submitted": [],
            "working": ["accept {}"],
            "input-required": ["accept {}", "report {} " + ask],
            "failed": ["accept {}", "report {} --status blocked --summary Broken --blocker 'No compiler'"],
            "rejected": ["reject {} --reason Busy"],
        }.items():
            job = self.start_job(key, "bob")
            for step in steps:
                laptop.run(f"job {step.format(job)} --as bob")

        desk.run(f"job cancel {self.start_job('canceled', 'bob')} --as alice")
        desk.shell(f"termlink job wait {self.start_job('lapsed', 'bob', '--allow-offline --accept-within 1s')} --as alice", check=False)
        self.start_job("tagged", "tag:review", f"{LONG_WAIT} --reoffer --thread T-7 --context Why --attach plan.txt")

        job = self.start_job("redacted", "bob", f"{LONG_WAIT} --context hunter2")
        laptop.run(f"job accept {job} --as bob")
        laptop.run(f"job report {job} --status blocked --summary Stuck --blocker 'CLARIFICATION_NEEDED: hunter2' --as bob")
        desk.run(f"job respond {job} -m hunter2 --as alice")
        laptop.run(f"job report {job} --status completed --summary hunter2 --as bob")
        for offset in [0, 2, 3, 4]:
            desk.run(f"channel redact job:{job} {offset}")

        if not self.is_first:
            job = self.start_job("deleted", "bob")
            desk.run(f"job cancel {job} --as alice")
            desk.run(f"job delete {job} --as alice")

    def workers(self):
        desk = self.desk
        self.workers = [self.server.spawn(f"worker --name builder --allow @desk --resume '{BUILDER}' -- sh -c '{BUILDER}'")]
        job = self.start_job("completed", "builder")
        desk.run(f"job wait {job} --as alice")
        desk.run(f"job send {job} -m again --as alice")
        desk.run(f"job wait {job} --as alice")
        self.start_job("late", "builder")
        wait_until((self.server.work / "started").exists)
        if self.is_first:
            return

        (self.server.work / "asker.py").write_text(ASKER)
        flags = f"--allow @desk --approver @desk --approval-timeout {CENTURY} --acp"
        self.workers.append(self.server.spawn(f"worker --name asker {flags} -- python3 asker.py"))
        for key, answer in [("approved", "approve"), ("denied", "deny"), ("asking", None)]:
            job = self.start_job(key, "asker")
            desk.run(f"job wait {job} --as alice")
            if answer:
                desk.run(f"job {answer} {job}")
                desk.run(f"job wait {job} --as alice")

    def notes(self):
        laptop = self.laptop
        for host in [self.desk, laptop]:
            host.clone(".", "https://example.org/team/app.git")
        for slug, content in [("parser", "Begin the parser."), ("parser", "Finish the parser."), ("dropped", "Never mind.")]:
            laptop.run(f"handoff save {slug} --as bob", f"## Focus\n{content}\n")
        laptop.run("handoff delete dropped --as bob")
        self.desk.run("handoff pickup parser")

        # 0.1.0 took this for another repository than the same one over SSH.
        laptop.clone("shop", "https://example.org/scm/shop/app.git")
        laptop.shell("cd shop && termlink handoff save cart", "Fill the cart.")

        if not self.is_first:
            for content in ["hunter2", "current"]:
                laptop.run("handoff save pruned --as bob", content)
            laptop.run("handoff prune pruned --as bob")
            laptop.run("claim take src/parser.rs --ttl 7d --note Rewriting")

    def front_ends(self):
        desk = self.desk
        self.names["gateway_token"] = desk.run(f"gateway token ci --can post --topic news --ttl {CENTURY}")["token"]
        revoked = desk.run(f"gateway token old --can post --ttl {CENTURY}")
        desk.run(f"gateway token --revoke {revoked['id']}")
        self.names["revoked_gateway_token"] = revoked["token"]

        console = desk.spawn("console --port 9200 --url https://example.org/console")
        code = desk.run("console --pair phone")["url"].split("#pair/")[1]
        self.names["console_cookie"] = post("/console/sign-in", {"termlink-pairing": code}).headers["set-cookie"].split(";")[0]
        post(f"/console/jobs/{self.names['failed']}/dismiss", {"Cookie": self.names["console_cookie"]})
        desk.run("console --pair tablet")
        stop(console)

        notifier = desk.spawn("notify --exec 'cat >>pushed'")
        self.laptop.run("agent contact @desk -m pushed --as bob")
        wait_until((desk.work / "pushed").exists)
        stop(notifier)
        self.names["not_pushed"] = self.laptop.run("agent contact @desk -m 'not pushed' --as bob")["id"]

        # There is no systemd here, so the service is only written.
        self.server.shell("termlink service install builder -- worker --name builder --allow @desk -- true", check=False)

    def merge_segments(self):
        """Each redaction seals a segment, and the next deletion has the small ones merged."""
        self.desk.run("channel create scratch")
        self.desk.run("channel post scratch --payload gone")
        self.desk.run("channel delete scratch")
        log = self.desk.home / "hub/log"
        wait_until(lambda: any(segment.read_bytes()[9] == 1 for segment in log.glob("*.seg")))

    def shut_down(self):
        """Stops the hub, and leaves on the server a report and an outbox that it has not had."""
        server = self.server
        question = self.desk.run("agent contact @server -m 'Are you there?' --as alice")["id"]
        self.names["question"] = question
        server.run("agent inbox")
        self.stop_hub()
        server.run("channel post nowhere --payload refused --queue")
        self.start_hub()
        server.shell("termlink outbox flush", check=False)
        self.stop_hub()

        (server.work / "go").touch()
        ledger = next(server.home.glob(f"hubs/*/workers/builder/jobs/{self.names['late']}.json"))
        wait_until(lambda: json.loads(ledger.read_text())["report"])
        for worker in self.workers:
            worker.kill()

        server.run("channel post news --payload queued --queue")
        server.run(f"agent reply {question} -m 'I am' --queue")

    def save(self, out):
        for host in [self.desk, self.laptop, self.server, self.stolen]:
            # What is left out is a lock, a socket, a log or a temporary file, or is made again at a start.
            left_out = shutil.ignore_patterns("run", "reserve", ".rewritten", "*.log", "*.lock", "lock", "hub.*-*", "hub-*")
            shutil.copytree(host.home, out / host.name, ignore=left_out)
        for segment in out.glob("desk/hub/log/*.seg"):
            content = segment.read_bytes()
            segment.write_bytes(content[: len(content.rstrip(b"\0")) + 512])

        if self.on_postgres:
            dump = self.desk.shell(f"{POSTGRES}/pg_dump --no-owner '{DATABASE}'")
            # psql's own commands are left out, since older versions do not know them.
            statements = re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump)
            (out / "dump.sql.gz").write_bytes(gzip.compress(statements.encode(), mtime=0))

    def record(self, out):
        """Notes what this version prints about the saved data."""
        self.start_hub()
        commands = ["hub members", "hub invite --list", "channel list", "channel subscribe hub:audit --limit 0"]
        for topic in ["agent-chat-arc", "news", "plans", "trimmed", "latest", "dated", "salvaged"]:
            commands += [f"channel info {topic}", f"channel subscribe {topic}"]
        commands += ["discover --all", "search parser", "agent thread T-7 --as alice", "agent inbox --peek --all --as alice"]
        commands += [f"agent status {self.names[key]} --as alice" for key in ["answered", "unread", "notified"]]

        # 0.1.0 went on showing what was redacted in a job.
        jobs = [job["id"] for job in self.desk.run("job list --as alice")["jobs"]]
        commands += [f"job get {job} --as alice" for job in jobs if job != self.names["redacted"]]
        if not self.is_first:
            commands += ["gateway token --list", "log --from bob"]

        printed = {command: without_volatile(self.desk.lines(command)) for command in commands}
        rows = [f"{json.dumps(command)}: {json.dumps(lines, ensure_ascii=False)}" for command, lines in printed.items()]
        (out / "printed.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
        (out / "names.json").write_text(json.dumps(self.names, indent=2) + "\n")


def without_volatile(value):
    if isinstance(value, list):
        return [without_volatile(item) for item in value]
    if isinstance(value, dict):
        return {key: without_volatile(item) for key, item in value.items() if key not in VOLATILE}
    return value


def post(route, headers):
    headers = {"Host": "example.org", "Origin": "https://example.org", **headers}
    return urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:9200{route}", b"", headers))


def stop(process):
    process.terminate()
    process.wait()


def wait_until(holds):
    for _ in range(1200):
        if holds():
            return
        time.sleep(0.1)
    raise TimeoutError


def start_postgres():
    data = ROOT / "postgres"
    data.mkdir()
    shutil.chown(data, "postgres")
    for line in [f"initdb -D {data} -U termlink -A trust -N", f"pg_ctl -D {data} -o '-k {data}' start"]:
        subprocess.run(shlex.split(f"{POSTGRES}/{line}"), user="postgres", cwd=data, env={}, stdout=subprocess.DEVNULL, check=True)


def make(binary, store, out):
    setup = f"hostname example; ip link set lo up; mount -t tmpfs none {ROOT}; mkdir {ROOT}/bin; cp {shlex.quote(binary)} {ROOT}/bin/termlink"
    subprocess.run(["sh", "-ec", setup], check=True)
    if store == "postgres":
        start_postgres()

    fleet = Fleet(store)
    for step in [fleet.history, fleet.members, fleet.topics, fleet.mail, fleet.harness, fleet.jobs, fleet.notes, fleet.workers]:
        step()
    if not fleet.is_first:
        fleet.front_ends()
        if not fleet.on_postgres:
            fleet.merge_segments()
    fleet.shut_down()
    fleet.save(out)
    fleet.record(out)


if __name__ == "__main__":
    binary, store, out = sys.argv[1:]
    if os.getpid() == 1:
        make(binary, store, Path(out).absolute())
    else:
        namespaces = ["unshare", "--mount-proc", "--uts", "--net", "--pid", "--kill-child"]
        environment = {"PATH": f"{ROOT}/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        os.execvpe("unshare", [*namespaces, sys.executable, *sys.argv], environment)
