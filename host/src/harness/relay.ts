import { type ChildProcess, spawn } from "node:child_process";

// `termlink setup` fills these in.
const HOOK: string[] = [];
const SERVER: string[] = [];

// The exit status by which the waiting hook asks for a turn.
const WAKE = 2;

interface HookInput {
  hook_event_name: string;
  cwd: string;
  session_id?: string;
  prompt?: string;
  reason?: string;
  tool_name?: string;
  tool_input?: unknown;
  last_assistant_message?: string;
  error?: string;
}

interface HookOutput {
  reason?: string;
  hookSpecificOutput?: { additionalContext: string };
}

/** Starts the hook. A dialog's hook is told more later, so its stdin stays open. */
function start(input: HookInput, flags: string[]): ChildProcess {
  // From the root, since the project's folder may have been deleted.
  const child = spawn(HOOK[0], [...HOOK.slice(1), ...flags], { cwd: "/" });

  // A missing termlink must not break the harness.
  child.on("error", () => {});
  child.stdin?.on("error", () => {});
  child.stdin?.write(JSON.stringify(input));
  if (!flags.includes("--dialog")) child.stdin?.end();
  return child;
}

/** The JSON that a child prints, once it has ended. */
function output<T>(child: ChildProcess): Promise<T | undefined> {
  return new Promise((resolve) => {
    let printed = "";
    child.stdout?.on("data", (chunk: unknown) => printed += String(chunk));
    child.on("error", () => resolve(undefined));
    child.on("close", () => {
      try {
        resolve(JSON.parse(printed));
      } catch {
        resolve(undefined);
      }
    });
  });
}

/** Runs the hook, and returns what it has to tell the agent. */
async function hook(input: HookInput): Promise<string | undefined> {
  const answer = await output<HookOutput>(start(input, []));
  return answer?.reason ?? answer?.hookSpecificOutput?.additionalContext;
}

/** The tools that this user has approved in a project. They are not in this file, which a team may share. */
async function approvedTools(cwd: string): Promise<string[]> {
  const child = spawn(SERVER[0], [...SERVER.slice(1), "--print-approved"], { cwd });
  return await output<string[]>(child) ?? [];
}

/** The one background hook that waits for mail. It ends when the idle agent should be woken. */
class Waiter {
  private child: ChildProcess | undefined;

  start(input: HookInput, wake: (notice: string) => void): void {
    if (this.child) return;
    const child = start(input, ["--wake"]);
    this.child = child;

    let notice = "";
    child.stderr?.on("data", (chunk: unknown) => notice += String(chunk));
    child.on("close", (status: number | null) => {
      if (this.child === child) this.child = undefined;
      if (status === WAKE) wake(notice.trim());
    });
  }

  stop(): void {
    this.child?.kill();
    this.child = undefined;
  }
}

export { approvedTools, hook, type HookInput, SERVER, start, Waiter };
