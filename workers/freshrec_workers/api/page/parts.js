// The pieces that several views are made of. Preact writes every value as text, never as markup.

/** @import { ComponentChildren } from "preact" */
/** @import { Answer, Item } from "./types.js" */
import htm from "htm";
import { h } from "preact";
import { useState } from "preact/hooks";
import { get, post, useAnswer } from "./api.js";
import { link } from "./route.js";

export const html = /** @type {any} */ (htm).bind(h);

const PICTURE_NAME = /image|img|picture|photo|thumb|poster|cover/i;
const PICTURE_ADDRESS = /^(https?:\/\/|data:image\/)/i;

/** @param {number | null | undefined} value */
export function number(value) {
  return value == null ? "–" : value.toLocaleString("en", { maximumFractionDigits: 1 });
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} time In Unix seconds. */
export function when(time) {
  const seconds = Math.max(Math.round(Date.now() / 1000 - time), 0);
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)} h ago`;
  return new Date(time * 1000).toLocaleDateString("en", { dateStyle: "medium" });
}

/** The server's messages put commands and settings between backticks. @param {string} message */
export function withCode(message) {
  return message.split("`").map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));
}

/** @param {Item} item */
export function nameOf(item) {
  return item.title || item.item;
}

/** @param {{title: string, note?: ComponentChildren, children: ComponentChildren}} props */
export function Card({ title, note, children }) {
  return html`<section class="card" aria-label=${title}>
    <h2>${title}</h2>
    ${note && html`<p class="note">${note}</p>`} ${children}
  </section>`;
}

/** @param {{children: ComponentChildren}} props */
export function Empty({ children }) {
  return html`<p class="empty">${children}</p>`;
}

/**
 * Shows an answer, or that it is on its way, or why it failed.
 * @template T
 * @param {Answer<T>} answer
 * @param {(data: T) => ComponentChildren} show
 */
export function loaded({ data, error }, show) {
  const waiting = !error && html`<p class="empty" role="status">Loading…</p>`;
  return html`${error && html`<p class="failure" role="alert">${withCode(error.message)}. The page keeps trying.</p>`}
  ${data === undefined ? waiting : show(data)}`;
}

/** @param {{head: string[], rows: ComponentChildren[][]}} props */
export function Table({ head, rows }) {
  return html`<table>
    <thead><tr>${head.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
  </table>`;
}

/** @param {{item: Item}} props */
export function ItemLink({ item }) {
  return html`<a href=${link("items", { item: item.item })}><bdi>${nameOf(item)}</bdi></a>`;
}

/** @param {Item} item */
function pictureOf(item) {
  const isPicture = (/** @type {string} */ name) =>
    PICTURE_NAME.test(name) && PICTURE_ADDRESS.test(String(item.attributes[name]));
  return Object.keys(item.attributes).find(isPicture);
}

/** @param {{item: Item}} props */
export function Picture({ item }) {
  const [broken, setBroken] = useState(false);
  const name = pictureOf(item);
  if (!name || broken) return null;
  return html`<img class="picture" alt="" src=${item.attributes[name]} onError=${() => setBroken(true)} />`;
}

/** An item's tags and attributes. @param {{item: Item, most?: number}} props */
export function Labels({ item, most }) {
  const picture = pictureOf(item);
  const attributes = Object.entries(item.attributes).filter(([name]) => name !== picture);
  const labels = [...attributes.slice(0, most).map((pair) => pair.join(": ")), ...item.tags.slice(0, most)];
  return html`<span class="labels">${labels.map((label) => html`<bdi title=${label}>${label}</bdi>`)}</span>`;
}

/** @param {{item: Item, actions?: ComponentChildren, children?: ComponentChildren}} props */
export function ItemRow({ item, actions, children }) {
  return html`<li>
    <${Picture} item=${item} />
    <div class="about">
      <span class="name"><${ItemLink} item=${item} /></span>
      ${(item.hidden || item.expired) && html`<span class="badge bad">hidden</span>`}
      <${Labels} item=${item} most=${3} />
      ${children}
    </div>
    <div class="actions">${actions}</div>
  </li>`;
}

/**
 * Finds items as their title or id is typed.
 * @param {{label: string, k: number, browse?: boolean, action: (item: Item) => ComponentChildren}} props
 */
export function ItemSearch({ label, k, browse, action }) {
  const [text, setText] = useState("");
  const search = text.trim();
  /** @type {Answer<{items: Item[]}>} */
  const answer = useAnswer(
    async () => (search || browse ? get("items", { search, k }) : { items: [] }),
    search,
    10_000,
  );
  const onInput = (/** @type {{currentTarget: HTMLInputElement}} */ event) =>
    setText(event.currentTarget.value);
  const none = search
    ? "No title holds these words, and no item has this id."
    : "No item is known yet. Load a file, or send some events.";
  return html`<label>${label}<input type="search" maxlength="200" placeholder="Title or id" onInput=${onInput} /></label>
    ${
      (search || browse) &&
      loaded(answer, ({ items }) =>
        items.length
          ? html`<ul class="items">${items.map((item) => html`<${ItemRow} key=${item.item} item=${item} actions=${action(item)} />`)}</ul>`
          : html`<${Empty}>${none}<//>`,
      )
    }`;
}

/** Sends an event when pressed. @param {{event: object, label?: string, children: ComponentChildren}} props */
export function SendButton({ event, label, children }) {
  const [failure, setFailure] = useState("");
  const send = () =>
    post("events", event).then(
      () => setFailure(""),
      (error) => setFailure(error.message),
    );
  return html`<button type="button" aria-label=${label} onClick=${send}>${children}</button>
    ${failure && html`<p class="failure" role="alert">${failure}.</p>`}`;
}

/**
 * A form's handler, which gets its values and keeps the browser on the page.
 * @param {(values: Record<string, string>) => void} handle
 */
export function submitted(handle) {
  return (/** @type {SubmitEvent & {currentTarget: HTMLFormElement}} */ event) => {
    event.preventDefault();
    handle(
      Object.fromEntries(
        [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)]),
      ),
    );
  };
}
