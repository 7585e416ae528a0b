// Connects Pi to termlink: it passes Pi's events to `termlink hook pi`, and adds the MCP server.

import { hook, type HookInput, SERVER, Waiter } from "./relay.ts";

interface Context {
  cwd: string;
  hasUI?: boolean;
  sessionManager: { getSessionId(): string };
}

interface Event {
  prompt?: string;
  reason?: string;
  messageType?: string;
  toolName?: string;
  input?: unknown;
  content?: unknown[];
  messages?: { stopReason?: string; errorMessage?: string; content?: string | { text?: string }[] }[];
}

interface Message {
  customType: string;
  content: string;
  display: boolean;
}

interface Pi {
  on(event: string, handler: (event: Event, context: Context) => Promise<unknown>): void;
  sendMessage(message: Message, options: { triggerTurn: boolean; deliverAs?: string }): void;
  registerMcpServer?(name: string, config: { command: string; args: string[]; exposure: string }): void;
}

function input(name: string, event: Event, context: Context): HookInput {
  const session_id = context.sessionManager.getSessionId();
  return { hook_event_name: name, session_id, cwd: context.cwd, prompt: event.prompt, reason: event.reason };
}

function message(content: string): Message {
  return { customType: "termlink", content, display: true };
}

export default function (pi: Pi): void {
  const waiter = new Waiter();

  function startTurn(notice: string): void {
    pi.sendMessage(message(notice), { triggerTurn: true, deliverAs: "followUp" });
  }

  function waitForMail(context: Context): void {
    // A headless run could not end while a child waits.
    if (context.hasUI === false) return;
    waiter.start(input("agent_end", {}, context), startTurn);
  }

  pi.registerMcpServer?.("termlink", { command: SERVER[0], args: SERVER.slice(1), exposure: "direct" });

  pi.on("session_start", async (event, context) => {
    const text = await hook(input("session_start", event, context));
    if (text) pi.sendMessage(message(text), { triggerTurn: false });
    waitForMail(context);
  });

  pi.on("before_agent_start", async (event, context) => {
    const name = event.messageType === "custom" ? "agent_woken" : "before_agent_start";
    const text = await hook(input(name, event, context));
    waitForMail(context);
    return text ? { message: message(text) } : undefined;
  });

  pi.on("tool_result", async (event, context) => {
    const call = { tool_name: event.toolName, tool_input: event.input };
    const text = await hook({ ...input("tool_result", event, context), ...call });
    return text ? { content: [...event.content ?? [], { type: "text", text }] } : undefined;
  });

  pi.on("agent_end", async (event, context) => {
    const { stopReason, errorMessage, content } = event.messages?.at(-1) ?? {};
    const said = Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : content;
    const ending = stopReason === "error" ? { error: errorMessage ?? "an error" } : { last_assistant_message: said };
    const name = stopReason === "aborted" || stopReason === "error" ? "agent_aborted" : "agent_end";
    const text = await hook({ ...input(name, event, context), ...ending });
    if (text) startTurn(text);
    waitForMail(context);
  });

  pi.on("session_shutdown", async (event, context) => {
    waiter.stop();
    await hook(input("session_shutdown", event, context));
  });
}
