// Plays Pi's documented side of the extension interface against the installed extension.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

const handlers = new Map();
let heard = Promise.withResolvers();
const extension = await import(`file://${process.cwd()}/.pi/extensions/termlink.ts`);
extension.default({
  on: (name, handler) => handlers.set(name, handler),
  sendMessage: (message, options) => heard.resolve({ ...message, ...options }),
});
const context = { cwd: process.cwd(), hasUI: true, sessionManager: { getSessionId: () => "s1" } };
const emit = (name, event = {}) => handlers.get(name)(event, context);
const contact = () => execFileSync("termlink", ["agent", "contact", "pi-agent", "-m", "hi", "--as", "@desk"]);

await emit("session_start");
assert.match((await heard.promise).content, /pi-agent@desk/);

heard = Promise.withResolvers();
contact();
const woken = await heard.promise;
assert.equal(woken.triggerTurn, true);
assert.match(woken.content, /1 message/);

assert.equal(await emit("before_agent_start", { prompt: "go" }), undefined);
contact();
const { content } = await emit("tool_result", { content: ["kept"] });
assert.equal(content[0], "kept");
assert.match(content[1].text, /2 messages/);

heard = Promise.withResolvers();
contact();
await emit("agent_end");
assert.match((await heard.promise).content, /3 messages/);
await emit("session_shutdown");
console.log("all heard");
