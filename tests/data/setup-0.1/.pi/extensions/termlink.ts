// Connects Pi to termlink. Pi has no command hooks, so this passes its events to `termlink hook pi`.

import { type ChildProcess, spawn } from "node:child_process";

const COMMAND: string[] = ["termlink","hook","pi","--name","coder"];
// The exit status by which the waiting hook asks for a turn.
const WAKE = 2;

interface Context {
  cwd: string;
  hasUI?: boolean;
  sessionManager: { getSessionId(): string };
}

interface Event {
  prompt?: string;
  content?: unknown[];
}

interface Message {
  customType: string;
  content: string;
  display: boolean;
}

interface Pi {
  on(event: string, handler: (event: Event, context: Context) => Promise<unknown>): void;
  sendMessage(message: Message, options: { triggerTurn: boolean; deliverAs: string }): void;
}

interface Answer {
  reason?: string;
  hookSpecificOutput?: { additionalContext: string };
}

function start(name: string, event: Event, context: Context, flags: string[]): ChildProcess {
  const child = spawn(COMMAND[0], [...COMMAND.slice(1), ...flags]);
  // A missing termlink must not break Pi.
  child.on("error", () => {});
  child.stdin?.on("error", () => {});
  child.stdin?.end(JSON.stringify({
    hook_event_name: name,
    session_id: context.sessionManager.getSessionId(),
    cwd: context.cwd,
    prompt: event.prompt,
  }));
  return child;
}

/** Runs the hook, and returns what it has to tell the agent. */
function hook(name: string, event: Event, context: Context): Promise<string | undefined> {
  return new Promise((resolve) => {
    const child = start(name, event, context, []);
    let output = "";
    child.stdout?.on("data", (chunk: unknown) => output += String(chunk));
    child.on("error", () => resolve(undefined));
    child.on("close", () => {
      try {
        const answer: Answer = JSON.parse(output);
        resolve(answer.reason ?? answer.hookSpecificOutput?.additionalContext);
      } catch {
        resolve(undefined);
      }
    });
  });
}

function message(content: string): Message {
  return { customType: "termlink", content, display: true };
}

export default function (pi: Pi): void {
  let waiter: ChildProcess | undefined;

  const wake = (text: string): void => pi.sendMessage(message(text), { triggerTurn: true, deliverAs: "followUp" });

  const waitForMail = (context: Context): void => {
    // A headless run could not end while a child waits.
    if (waiter || context.hasUI === false) return;
    const child = start("agent_end", {}, context, ["--wake"]);
    waiter = child;
    let notice = "";
    child.stderr?.on("data", (chunk: unknown) => notice += String(chunk));
    child.on("close", (status: number | null) => {
      if (waiter === child) waiter = undefined;
      if (status === WAKE) wake(notice.trim());
    });
  };

  const stopWaiting = (): void => {
    waiter?.kill();
    waiter = undefined;
  };

  pi.on("session_start", async (event, context) => {
    const text = await hook("session_start", event, context);
    if (text) pi.sendMessage(message(text), { triggerTurn: false, deliverAs: "nextTurn" });
    waitForMail(context);
  });

  pi.on("before_agent_start", async (event, context) => {
    stopWaiting();
    const text = await hook("before_agent_start", event, context);
    return text ? { message: message(text) } : undefined;
  });

  pi.on("tool_result", async (event, context) => {
    const text = await hook("tool_result", event, context);
    return text ? { content: [...event.content ?? [], { type: "text", text }] } : undefined;
  });

  pi.on("agent_end", async (event, context) => {
    const text = await hook("agent_end", event, context);
    if (text) wake(text);
    else waitForMail(context);
  });

  pi.on("session_shutdown", async (event, context) => {
    stopWaiting();
    await hook("session_shutdown", event, context);
  });
}

// From `termlink setup` (d9657a2d3663), which leaves an edited copy alone.
