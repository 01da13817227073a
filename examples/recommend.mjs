// Sends an order, asks for a basket's list, and says that it was shown. It runs on your server, in Node 18
// or newer: the key must never reach a browser.
//   FRESHREC_API=http://HOST:PORT FRESHREC_API_KEY=KEY node examples/recommend.mjs

const { FRESHREC_API, FRESHREC_API_KEY } = process.env;

async function post(route, body) {
  const response = await fetch(`${FRESHREC_API}/v1/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${FRESHREC_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

await post("events", { user: "ada", items: ["teapot", "kettle"], type: "purchase", ts: Date.now() });

const list = await post("recommend", { user: "ada", items: ["teapot"], k: 3, details: true });
for (const [at, item] of list.items.entries()) console.log(list.details[at].title ?? item);

if (list.items.length) await post("events", { op: "shown", user: "ada", items: list.items });
