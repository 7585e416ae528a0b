// Follows a topic from a web page, through a gateway.
//
// An EventSource would do the same, but gives up for good after an error status such as a proxy's 502.

/**
 * Runs until the gateway refuses the ticket, and then throws.
 * @param {string} url the topic's `messages` route, with a ticket
 * @param {(type: string, data: unknown) => void} onEvent gets each `message`, `gap` and `failure`
 */
export async function follow(url, onEvent) {
  const next = new URL(url);
  while (true) {
    const response = await fetch(next, { headers: { Accept: "text/event-stream" } }).catch(() => null);
    if (response && [400, 401, 403, 404].includes(response.status)) throw new Error(await response.text());

    if (response?.ok && response.body) {
      for await (const { id, event, data } of events(response.body)) {
        if (id) next.searchParams.set("last_event_id", id);
        if (data) onEvent(event ?? "message", JSON.parse(data));
      }
    }
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}

/**
 * The fields of each event, until the stream ends or breaks.
 * @param {NonNullable<Response["body"]>} body
 * @returns {AsyncGenerator<Record<string, string | undefined>>}
 */
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) return;

    const blocks = (unfinished + value).split("\n\n");
    unfinished = blocks.pop() ?? "";
    for (const block of blocks) {
      yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
    }
  }
}
