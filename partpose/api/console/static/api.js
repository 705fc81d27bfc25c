// Calls to the server. The key stays in this tab and travels only as a header.

const KEY = "partpose-key";
const POLL_SECONDS = 0.5;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);
export const path = (...segments) => "v1/" + segments.map(encodeURIComponent).join("/");
export const ended = (job) => !["queued", "running"].includes(job.status);

export async function call(address, options = {}) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  const reply = await fetch(address, { ...options, headers }).catch(() => {
    throw new Error("The server did not answer. Is it still running?");
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: `The server replied ${reply.status}.` }));
  throw Object.assign(new Error(detail), { status: reply.status });
}

export const get = async (address) => (await call(address)).json();
export const poll = (id) => get(`${path("jobs", id)}?wait=${POLL_SECONDS}`);

// Sends [name, value] fields to a call that makes a job, and returns that job once it has succeeded.
export async function run(method, address, fields, setProgress) {
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  let job = await (await call(address, { method, body })).json();
  while (!ended(job)) {
    job = await poll(job.id);
    setProgress(job.progress);
  }
  if (job.status !== "succeeded") throw new Error(job.error?.detail ?? `The job was ${job.status}.`);
  return job;
}
