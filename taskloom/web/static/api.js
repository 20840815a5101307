// The server: reads, tool calls and the stream of changes.

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server can't be reached.");
  });
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const present = (values) => Object.entries(values).filter(([, value]) => value);

export const read = (page, query = {}) => request(`/api/${page}?${new URLSearchParams(present(query))}`);

export const tool = (name, args) =>
  request(`/api/tools/${name}`, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(args) });

/** The first message of each connection says to read everything, which is how the page catches up. */
export function follow(onChanges, onLive) {
  const source = new EventSource("/api/events");
  source.onmessage = (message) => {
    onLive(true);
    onChanges(JSON.parse(message.data));
  };
  source.onerror = () => {
    source.close(); // by itself it would give up on an error status, and wait longer otherwise
    onLive(false);
    read("me").catch(() => {});
    setTimeout(() => follow(onChanges, onLive), 1000);
  };
}
