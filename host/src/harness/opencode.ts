// Connects OpenCode to termlink: it passes OpenCode's events to `termlink hook opencode`, and adds the MCP server.

import { approvedTools, hook, type HookInput, SERVER, start, Waiter } from "./relay.ts";

interface TextPart {
  type: string;
  text?: string;
}

/** The agent and model that a session last used, which a woken turn keeps. */
interface Choice {
  agent?: string;
  model?: { providerID: string; modelID: string };
}

interface Client {
  session: {
    get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }>;
    create(request: { body: object }): Promise<{ data?: { id: string } }>;
    promptAsync(request: { path: { id: string }; body: Choice & { parts: TextPart[] } }): Promise<{ error?: unknown }>;
  };
  tui: { publish(request: { body: object }): Promise<unknown> };
  // The plugin's client has no method of its own for the routes that answer dialogs.
  _client: { post(request: { url: string; body: object }): Promise<{ error?: unknown }> };
}

interface Config {
  mcp?: Record<string, unknown>;
  permission?: string | Record<string, unknown>;
}

interface Event {
  type: string;
  properties: {
    sessionID?: string;
    error?: { name: string; data?: { message?: string; statusCode?: number } };
    // The fields of a dialog, and of its end.
    id?: string;
    requestID?: string;
    permission?: string;
    patterns?: string[];
    metadata?: object;
    questions?: { question: string }[];
    tool?: { callID: string };
  };
}

interface Decision {
  behavior: "allow" | "deny";
  message?: string;
  updatedInput?: { answers: Record<string, string> };
}

/** The route and the body by which a dialog gets its answer. */
function reply({ properties: { id, questions } }: Event, decision: Decision): { url: string; body: object } {
  if (!questions) {
    const body = decision.behavior === "allow" ? { reply: "once" } : { reply: "reject", message: decision.message };
    return { url: `/permission/${id}/reply`, body };
  }
  if (decision.behavior === "deny") return { url: `/question/${id}/reject`, body: {} };

  const answers = questions.map(({ question }) => [decision.updatedInput?.answers[question]]);
  return { url: `/question/${id}/reply`, body: { answers } };
}

/** The error that has ended a turn. Esc is none. */
function failure({ properties: { error } }: Event): string | undefined {
  if (!error || error.name === "MessageAbortedError") return undefined;
  return `${error.data?.statusCode ?? error.name} ${error.data?.message ?? ""}`.trim();
}

// The commands that do what the tools for sending do.
const SENDING = [
  "send",
  "agent contact",
  "agent handoff",
  "channel post",
  "job start",
  "job send",
  "job respond",
  "job retry",
];

/** Rules that make OpenCode ask before a shell command of termlink's that can send a file or start a job. */
function shellRules(): Record<string, string> {
  const endings = ["*--attach*", "*--file*", ...SENDING.flatMap((command) => [`${command} *`, `--* ${command} *`])];

  const rules: Record<string, string> = {};
  for (const program of ["termlink", "*/termlink", "*=* termlink"]) {
    for (const ending of endings) rules[`${program} ${ending}`] = "ask";
  }
  return rules;
}

/** OpenCode allows whatever no rule covers, and the last rule that fits decides. So the user's own come after ours. */
function permissions(own: Config["permission"], approved: string[]): Record<string, unknown> {
  const asking: Record<string, unknown> = { "termlink_*": "ask" };
  // With a wildcard, so that the user's own `bash` keeps its place in the order.
  if (!approved.includes("contact")) asking["bash*"] = shellRules();

  const rules: Record<string, unknown> = { ...asking, ...(typeof own === "string" ? { "*": own } : own) };
  for (const tool of approved) rules[`termlink_${tool}`] ??= "allow";
  return rules;
}

export const Termlink = async ({ client, directory }: { client: Client; directory: string }) => {
  const waiter = new Waiter();
  const subagents = new Map<string, boolean>();
  const greeted = new Set<string>();
  // The session that its user last prompted, and whether a turn runs in it.
  let current: string | undefined;
  let choice: Choice = {};
  let working = false;
  let undelivered: string | undefined;
  let lastSaid: string | undefined;
  // The tool calls that run, since a dialog names its call only by an id.
  const calls = new Map<string, { tool?: string; args?: object }>();
  // How to withdraw each open dialog.
  const dialogs = new Map<string, () => void>();

  function input(name: string, prompt?: string): HookInput {
    return { hook_event_name: name, session_id: current, cwd: directory, prompt };
  }

  async function isSubagent(id: string): Promise<boolean> {
    if (!subagents.has(id)) {
      const session = await client.session.get({ path: { id } });
      subagents.set(id, Boolean(session.data?.parentID));
    }
    return subagents.get(id) === true;
  }

  async function startTurn(text: string): Promise<void> {
    try {
      // Until the first prompt there is no session. After `/new` the last one is not on the screen.
      current ??= (await client.session.create({ body: {} })).data?.id;
      await client.tui.publish({ body: { type: "tui.session.select", properties: { sessionID: current } } });

      const body = { ...choice, parts: [{ type: "text", text }] };
      const { error } = await client.session.promptAsync({ path: { id: current ?? "" }, body });
      if (error) throw error;
    } catch {
      // The session may have been deleted. The next turn brings the notice, in a new one if need be.
      undelivered = text;
      current = undefined;
      await hook(input("session.error"));
      waitForMail();
    }
  }

  function waitForMail(): void {
    waiter.start(input("session.idle"), startTurn);
  }

  /** Tells the agent's person of a dialog, and passes on their answer unless the screen's comes first. */
  function openDialog(event: Event): void {
    const { id = "", permission, patterns, metadata, questions, tool } = event.properties;
    const call = calls.get(tool?.callID ?? "");
    const asked = questions ? { questions } : { ...call?.args ?? metadata, permission, patterns };
    const child = start({ ...input(event.type), tool_name: call?.tool ?? permission, tool_input: asked }, ["--dialog"]);
    dialogs.set(id, () => child.kill());

    let printed = "";
    child.stdout?.on("data", async (chunk: unknown) => {
      printed += String(chunk);
      if (!printed.endsWith("\n") || !dialogs.delete(id)) return;
      const request = reply(event, JSON.parse(printed).hookSpecificOutput.decision);
      const { error } = await client._client.post(request).catch((error: unknown) => ({ error }));
      child.stdin?.end(error ? "false\n" : "true\n");
    });
  }

  function closeDialog(id: string): void {
    dialogs.get(id)?.();
    dialogs.delete(id);
  }

  const approved = await approvedTools(directory);
  await hook(input("start"));
  waitForMail();

  return {
    config(config: Config): void {
      config.mcp = { termlink: { type: "local", command: SERVER }, ...config.mcp };
      config.permission = permissions(config.permission, approved);
    },

    async "chat.message"(
      message: Choice & { sessionID: string },
      output: { message: { id: string }; parts: (TextPart & { id: string })[] },
    ): Promise<void> {
      if (await isSubagent(message.sessionID)) return;
      current = message.sessionID;
      choice = { agent: message.agent, model: message.model };
      working = true;

      const prompt = output.parts.map((part) => part.text ?? "").join("\n");
      const notice = await hook(input("chat.message", prompt));
      const greeting = greeted.has(current) ? undefined : await hook(input("session.created"));
      greeted.add(current);
      waitForMail();

      const text = greeting ?? notice ?? undelivered;
      undelivered = undefined;
      if (!text) return;
      const id = `${output.parts.at(-1)?.id ?? "prt_"}termlink`;
      const part = { id, sessionID: current, messageID: output.message.id, type: "text", text, synthetic: true };
      output.parts.push(part);
    },

    "experimental.text.complete"(part: { sessionID: string }, output: { text: string }): void {
      if (part.sessionID === current) lastSaid = output.text;
    },

    "tool.execute.before"(call: { callID: string; tool: string }, output: { args?: object }): void {
      calls.set(call.callID, { tool: call.tool, args: output.args });
    },

    async "tool.execute.after"(
      call: { sessionID: string; callID: string; tool?: string; args?: unknown },
      result: { output?: string; content?: TextPart[] },
    ): Promise<void> {
      calls.delete(call.callID);
      if (call.sessionID !== current) return;
      const text = await hook({ ...input("tool.execute.after"), tool_name: call.tool, tool_input: call.args });
      if (!text) return;

      // An MCP tool's result is a list of parts, and any other tool's is one text.
      if (result.content) result.content.push({ type: "text", text });
      else result.output = `${result.output ?? ""}\n\n${text}`;
    },

    async event({ event }: { event: Event }): Promise<void> {
      if (/^(permission|question)\.asked$/.test(event.type)) return openDialog(event);
      if (/^(permission|question)\.(replied|rejected)$/.test(event.type)) {
        return closeDialog(event.properties.requestID ?? "");
      }

      const endsTurn = event.type === "session.idle" || event.type === "session.error";
      if (!endsTurn || !working || event.properties.sessionID !== current) return;
      working = false;
      calls.clear();
      [...dialogs.keys()].forEach(closeDialog);

      const error = failure(event);
      const text = await hook({ ...input(event.type), ...error ? { error } : { last_assistant_message: lastSaid } });
      if (text) await startTurn(text);
      waitForMail();
    },

    dispose(): void {
      [...dialogs.keys()].forEach(closeDialog);
      waiter.stop();
    },
  };
};
