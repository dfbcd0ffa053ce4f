// Questions to the agent. Paths are relative, so that the page works behind a proxy's prefix.

/** The agent answered, but with an error. */
export class Refusal extends Error {}

/**
 * @template Reply
 * @param {string} route
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<Reply>}
 */
export async function ask(route, parameters = {}, timeoutMs = 15000) {
  const response = await fetch(`api/v1/${route}?${new URLSearchParams(parameters)}`, {
    cache: "no-store",
    signal: AbortSignal.timeout(timeoutMs),
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(reply.error);
  return reply;
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "the agent does not answer";
}

/**
 * Run `work` again and again, never twice at once, and seldom while nobody looks.
 * @param {() => Promise<number>} work gives the milliseconds until its next turn
 * @returns {() => void} asks for a turn as soon as possible
 */
export function repeat(work) {
  const HIDDEN_MS = 5000;
  let timer = 0;
  let busy = false;
  let wanted = false;

  async function turn() {
    wanted = busy;
    if (busy) return;
    clearTimeout(timer);
    busy = true;
    const began = performance.now();
    let periodMs = HIDDEN_MS;
    try {
      periodMs = Math.max(await work(), document.hidden ? HIDDEN_MS : 0);
    } finally {
      busy = false;
      timer = setTimeout(turn, wanted ? 0 : Math.max(began + periodMs - performance.now(), 100));
    }
  }

  document.addEventListener("visibilitychange", turn);
  timer = setTimeout(turn);
  return turn;
}
