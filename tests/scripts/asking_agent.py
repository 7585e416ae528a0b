"""An ACP agent that asks to run one command, and reports the answer. With `blocked`, it then has a question."""

import json
import sys

OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ["allow_once", "reject_once"]]
STATUS = "Status: blocked\nBlockers: CLARIFICATION_NEEDED: Which one?" if "blocked" in sys.argv else "Status: completed"
CALL = {"toolCallId": "1", "title": "Run a command", "kind": "execute", "rawInput": {"command": "alembic upgrade head"}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    message = json.loads(line)
    match message.get("method"):
        case "initialize":
            send(id=message["id"], result={"protocolVersion": 1, "agentCapabilities": {}})
        case "session/new":
            send(id=message["id"], result={"sessionId": "s"})
        case "session/prompt":
            prompt = message["id"]
            send(id="ask", method="session/request_permission", params={"sessionId": "s", "toolCall": CALL, "options": OPTIONS})
        case None:
            report = f"{STATUS}\nSummary: I was told {message['result']['outcome'].get('optionId')}"
            update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": report}}
            send(method="session/update", params={"sessionId": "s", "update": update})
            send(id=prompt, result={"stopReason": "end_turn"})
