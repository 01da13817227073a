// A pretend visitor. The link holds the whole query, and nothing is stored.

/** @import { Item, TopList } from "../types.js" */
import { useState } from "preact/hooks";
import { describe, post, useAnswer } from "../api.js";
import { Card, Empty, html, ItemRow, ItemSearch, loaded, nameOf, submitted } from "../parts.js";
import { link } from "../route.js";

/** @typedef {Record<string, string | string[] | number>} Query */

const FILTERS = {
  tags: "Has the tag",
  any_tags: "Has one of the tags",
  not_tags: "Lacks the tag",
  where: "Attribute, such as price<20",
  user: "Add the history of user",
};

/** @param {URLSearchParams} given @returns {Query} */
function toQuery(given) {
  const names = ["items", ...Object.keys(FILTERS)].filter((name) => given.has(name));
  const values = names.map((name) => [
    name,
    name === "user" ? given.getAll(name).at(-1) : given.getAll(name),
  ]);
  return { ...Object.fromEntries(values), k: 10 };
}

/** @param {{query: URLSearchParams}} props */
export function Playground({ query: given }) {
  const query = toQuery(given);
  const picked = given.getAll("items");
  const picks = useAnswer(() => describe(picked), picked, 10_000);
  const answer = useAnswer(
    async () => {
      /** @type {TopList} */
      const list = await post("recommend", query);
      return { list, itemOf: await describe([...list.items, ...list.because]) };
    },
    query,
    2000,
  );

  /** @param {string} name @param {string} value @param {boolean} wanted */
  const change = (name, value, wanted) => {
    const next = new URLSearchParams(given);
    if (name === "user") next.delete(name);
    else next.delete(name, value);
    if (wanted) next.append(name, value);
    location.assign(link("playground", next));
  };
  const pick = (/** @type {Item} */ item) =>
    html`<button type="button" aria-label=${`Pick ${nameOf(item)}`} onClick=${() => change("items", item.item, true)}>Pick</button>`;
  /** @param {string} name @param {string} value @param {string} text */
  const chip = (name, value, text) => html`<li key=${`${name} ${value}`}>
    <bdi>${text}</bdi>
    <button type="button" aria-label=${`Remove ${text}`} onClick=${() => change(name, value, false)}>×</button>
  </li>`;

  return html`<div class="heading"><h1>Playground</h1><a href=${link("playground")}>Start again</a></div>
    <p class="note">Pick items as a pretend visitor, and see the list follow. Nothing is stored.</p>
    <div class="columns side-first">
      <div>
        <${Card} title="Their visit or basket">
          <ul class="chips">${picked.map((id) => chip("items", id, picks.data ? nameOf(picks.data(id)) : id))}</ul>
          ${!picked.length && html`<p class="note">Nothing is picked, so this is a stranger's list.</p>`}
          <${ItemSearch} label="Find an item" k=${5} action=${pick} />
        <//>
        <${Card} title="Filters">
          <ul class="chips">
            ${Object.keys(FILTERS).flatMap((name) => given.getAll(name).map((value) => chip(name, value, `${name}: ${value}`)))}
          </ul>
          <form class="row" onSubmit=${submitted(({ name, value }) => change(name, value, true))}>
            <label>Kind<select name="name">${Object.entries(FILTERS).map(([name, text]) => html`<option value=${name}>${text}</option>`)}</select></label>
            <label>Value<input name="value" required /></label>
            <button type="submit">Add</button>
          </form>
        <//>
        <${Card} title="The same query in your app">
          <${Snippet} name="curl" code=${asCurl(query)} />
          <${Snippet} name="Python" code=${asPython(query)} />
        <//>
      </div>
      <${Card} title="Their list">
        ${loaded(
          answer,
          ({ list, itemOf }) => html`<ol class="items ranked">
            ${list.items.map((id, at) => {
              const because = list.because[at];
              return html`<${ItemRow} key=${id} item=${itemOf(id)} actions=${pick(itemOf(id))}>
                ${because && html`<p class="note">Because of <bdi>${nameOf(itemOf(because))}</bdi></p>`}
              <//>`;
            })}
          </ol>
          ${!list.items.length && html`<${Empty}>No item passes. Remove a filter, or load some items.<//>`}`,
        )}
      <//>
    </div>`;
}

/** @param {{name: string, code: string}} props */
function Snippet({ name, code }) {
  const [copied, setCopied] = useState("");
  // Browsers offer the clipboard only on localhost and over HTTPS. Elsewhere a click selects the text.
  const copy = () => navigator.clipboard.writeText(code).then(() => setCopied(code));
  return html`<div class="heading">
      <h3>${name}</h3>
      ${navigator.clipboard && html`<button type="button" aria-label=${`Copy as ${name}`} onClick=${copy}>${copied === code ? "Copied" : "Copy"}</button>`}
    </div>
    <pre aria-label=${name}>${code}</pre>`;
}

/** @param {Query} query */
function asCurl(query) {
  const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(new URL("v1/recommend", location.href).href)}`,
    '-H "Authorization: Bearer $FRESHREC_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(query))}`,
  ].join(" \\\n  ");
}

/** JSON's strings, numbers and arrays are also Python's. @param {Query} query */
function asPython(query) {
  const keywords = Object.entries(query).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `from freshrec import Reader\n\nprint(Reader().recommend(${keywords.join(", ")}).items)`;
}
