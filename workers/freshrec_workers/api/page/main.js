// The page's frame: the key, the navigation, and the status that several views show.

/** @import { Answer, Sample } from "./types.js" */
import { render } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { get, RequestError, useAnswer } from "./api.js";
import { storedKey, storeKey } from "./key.js";
import { Card, html, loaded, submitted } from "./parts.js";
import { link, useRoute, useWindowEvent } from "./route.js";
import { Items } from "./views/items.js";
import { Overview } from "./views/overview.js";
import { Playground } from "./views/playground.js";
import { Review } from "./views/review.js";
import { Users } from "./views/users.js";

const KEPT_SAMPLES = 300;
const VIEWS = [
  { path: "", name: "Overview", View: Overview },
  { path: "users", name: "Users", View: Users },
  { path: "items", name: "Items", View: Items },
  { path: "playground", name: "Playground", View: Playground },
  { path: "review", name: "Review", View: Review },
];

function Page() {
  useWindowEvent("keychange");
  const key = storedKey();
  return key ? html`<${Unlocked} key=${key} />` : html`<${KeyForm} />`;
}

/** @param {{refusal?: string}} props */
function KeyForm({ refusal }) {
  return html`<main class="narrow">
    <h1>freshrec</h1>
    <${Card} title="This page needs admin_key" note=${html`Open the link that <code>freshrec up</code> prints, or enter the server's <code>admin_key</code> setting. It is kept in this tab alone.`}>
      ${refusal && html`<p class="failure" role="alert">${refusal}</p>`}
      <form class="row" onSubmit=${submitted(({ key }) => storeKey(key))}>
        <label>Admin key<input name="key" type="password" required pattern="[!-~]+" autocomplete="off" /></label>
        <button class="primary" type="submit">Open</button>
      </form>
    <//>
  </main>`;
}

function Unlocked() {
  /** @type {Answer<{prefix: string, demo: boolean}>} */
  const server = useAnswer(() => get("server"), null, 5000);
  const status = server.error instanceof RequestError ? server.error.status : 0;
  if (status === 401) return html`<${KeyForm} refusal="The server does not know this key." />`;
  if (status === 403) return html`<${KeyForm} refusal="That is api_key, which may not open this page." />`;
  return server.data
    ? html`<${Frame} ...${server.data} />`
    : html`<main>${loaded(server, () => null)}</main>`;
}

/** The status once a second, for the last few minutes. @returns {Answer<Sample[]>} */
function useSamples() {
  const samples = useRef(/** @type {Sample[]} */ ([]));
  const look = async () => {
    const status = await get("status");
    samples.current = [...samples.current, { time: Date.now() / 1000, status }].slice(-KEPT_SAMPLES);
    return samples.current;
  };
  return useAnswer(look, null, 1000);
}

/** @param {{prefix: string, demo: boolean}} props */
function Frame({ prefix, demo }) {
  const { view, query } = useRoute();
  const current = VIEWS.find(({ path }) => path === view) ?? VIEWS[0];
  const samples = useSamples();
  const healthy = !samples.error && samples.data?.at(-1)?.status.healthy;
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  const subject = view === "playground" ? view : location.hash; // Its link changes with every pick.

  useEffect(() => {
    document.title = `${current.name} · ${prefix}`;
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [subject]);

  return html`<header>
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" />freshrec</a>
      <nav aria-label="Views">
        ${VIEWS.map(({ path, name }) => html`<a href=${link(path)} aria-current=${path === current.path ? "page" : undefined}>${name}</a>`)}
      </nav>
      <div class="aside">
        ${healthy !== undefined && html`<a href="#/" class=${`badge ${healthy ? "good" : "bad"}`}>${healthy ? "Healthy" : "Needs attention"}</a>`}
        <a href="docs">API</a>
        <button type="button" onClick=${() => storeKey(null)}>Lock</button>
      </div>
    </header>
    ${demo && html`<p class="banner">This is a demo. The live traffic is made up, so its figures say nothing about real users.</p>`}
    <main ref=${main} tabindex="-1"><${current.View} key=${subject} query=${query} samples=${samples} /></main>`;
}

render(html`<${Page} />`, /** @type {HTMLElement} */ (document.getElementById("page")));
