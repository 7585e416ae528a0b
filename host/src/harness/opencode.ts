// Connects OpenCode to termlink: it passes OpenCode's events to `termlink hook opencode`, and adds the MCP server.

import { approvedTools, hook, type HookInput, SERVER, Waiter } from "./relay.ts";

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
}

interface Config {
  mcp?: Record<string, unknown>;
  permission?: string | Record<string, unknown>;
}

interface Event {
  type: string;
  properties: { sessionID?: string };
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

    async "tool.execute.after"(
      call: { sessionID: string; tool?: string; args?: unknown },
      result: { output?: string; content?: TextPart[] },
    ): Promise<void> {
      if (call.sessionID !== current) return;
      const text = await hook({ ...input("tool.execute.after"), tool_name: call.tool, tool_input: call.args });
      if (!text) return;

      // An MCP tool's result is a list of parts, and any other tool's is one text.
      if (result.content) result.content.push({ type: "text", text });
      else result.output = `${result.output ?? ""}\n\n${text}`;
    },

    async event({ event }: { event: Event }): Promise<void> {
      const endsTurn = event.type === "session.idle" || event.type === "session.error";
      if (!endsTurn || !working || event.properties.sessionID !== current) return;
      working = false;

      const text = await hook(input(event.type));
      if (text) await startTurn(text);
      waitForMail();
    },

    dispose(): void {
      waiter.stop();
    },
  };
};
