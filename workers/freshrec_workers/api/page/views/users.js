// Finding a user or a visitor, and their history beside their list.

/** @import { ActiveUser, Answer, Explanation, History, Item } from "../types.js" */
import { useState } from "preact/hooks";
import { describe, get, useAnswer } from "../api.js";
import {
  Card,
  counted,
  Empty,
  html,
  ItemLink,
  ItemRow,
  ItemSearch,
  loaded,
  nameOf,
  number,
  SendButton,
  submitted,
  Table,
  when,
} from "../parts.js";
import { seriesColour } from "../plot.js";
import { userLink } from "../route.js";

/** @typedef {Record<string, string>} Who Either a user or a visitor, as an event names them. */

// What each signal stands for. The order gives it its colour.
const REASONS = new Map([
  ["neighbours", "People with a similar history chose it"],
  ["trending", "Popular right now"],
  ["together", "Often chosen along with their items"],
  ["factors", "Fits their taste"],
  ["tags", "Has tags that they like"],
  ["approval", "Well rated"],
  ["novelty", "New in the catalogue"],
  ["newcomers", "New users often start with it"],
  ["repeats", "They come back to it"],
  ["transitions", "Often chosen next"],
  ["recency", "Others chose it a moment ago"],
  ["words", "Its title is like those that they chose"],
  ["vectors", "Its content is like what they chose"],
  ["niche", "As widely known as what they usually choose"],
  ["exploration", "Given a chance, to see how it does"],
]);

/** @param {{query: URLSearchParams}} props */
export function Users({ query }) {
  const field = ["user", "visitor"].find((name) => query.get(name));
  return field ? html`<${Person} who=${{ [field]: query.get(field) }} />` : html`<${Finder} />`;
}

function RandomButton() {
  const [failure, setFailure] = useState("");
  const pick = () =>
    get("users", { random: true, k: 1 }).then(
      (/** @type {{users: ActiveUser[]}} */ { users: [one] }) =>
        one
          ? location.assign(userLink(one.id, one.visitor))
          : setFailure("Nobody is known yet; send some events"),
      (error) => setFailure(error.message),
    );
  return html`<button type="button" onClick=${pick}>Someone at random</button>
    ${failure && html`<p class="failure" role="alert">${failure}.</p>`}`;
}

function Finder() {
  /** @type {Answer<{users: ActiveUser[]}>} */
  const recent = useAnswer(() => get("users"), null, 5000);
  const open = submitted(({ id, kind }) => location.assign(userLink(id, kind === "visitor")));
  const row = (/** @type {ActiveUser} */ one) => [
    html`<a href=${userLink(one.id, one.visitor)}><bdi>${one.id}</bdi></a>`,
    one.visitor ? "visitor" : "user",
    number(one.items),
    when(one.last_active),
  ];
  return html`<h1>Users</h1>
    <${Card} title="Find someone">
      <form class="row" onSubmit=${open}>
        <label>Id<input name="id" required maxlength="256" /></label>
        <label class="short">Kind<select name="kind"><option>user</option><option>visitor</option></select></label>
        <button class="primary" type="submit">Show</button>
        <${RandomButton} />
      </form>
    <//>
    <${Card} title="Recently active">
      ${loaded(recent, ({ users }) =>
        users.length
          ? html`<${Table} head=${["Id", "Kind", "Items", "Last active"]} rows=${users.map(row)} />`
          : html`<${Empty}>Nobody is known yet. Load a file, or send some events.<//>`,
      )}
    <//>`;
}

/** @param {Who} who */
async function loadPerson(who) {
  /** @type {[History, {items: Explanation[]}]} */
  const [history, { items }] = await Promise.all([get("user", { ...who, k: 30 }), get("explain", who)]);
  const list = items.slice(0, 50);
  const causes = list.flatMap((one) => [
    one.item,
    one.because,
    ...one.contributions.map((part) => part.because),
  ]);
  return { history, list, itemOf: await describe([...causes, ...history.events.map((event) => event.item)]) };
}

/** @param {{who: Who}} props */
function Person({ who }) {
  const answer = useAnswer(() => loadPerson(who), who, 500);
  const like = (/** @type {Item} */ item) =>
    html`<${SendButton} event=${{ ...who, item: item.item, type: "like" }} label=${`Like ${nameOf(item)}`}>Like<//>`;
  return html`<div class="heading">
      <h1>${who.user ? "User" : "Visitor"} <bdi>${who.user ?? who.visitor}</bdi></h1>
      <${RandomButton} />
    </div>
    ${loaded(
      answer,
      ({ history, list, itemOf }) => html`<div class="columns">
      <${Card} title="Their list" note="It changes as their events arrive. Like sends a real event in their name.">
        <${Legend} list=${list} />
        <ol class="items ranked">
          ${list.map(
            (
              one,
            ) => html`<${ItemRow} key=${one.item} item=${itemOf(one.item)} actions=${like(itemOf(one.item))}>
            <${Why} explanation=${one} itemOf=${itemOf} />
          <//>`,
          )}
        </ol>
        ${!list.length && html`<${Empty}>Nothing is left to recommend. Add items, or set exclude_seen to false.<//>`}
      <//>
      <div>
        <${Card} title="Like something"><${ItemSearch} label="Find an item" k=${5} action=${like} /><//>
        <${Past} history=${history} itemOf=${itemOf} />
      </div>
    </div>`,
    )}`;
}

/** @param {{history: History, itemOf: (id: string) => Item}} props */
function Past({ history: { total, events, tags }, itemOf }) {
  const note = [
    total && `${counted(total, "event")}, newest first.`,
    tags.length && `Tags: ${tags.join(", ")}.`,
  ];
  return html`<${Card} title="Their history" note=${note.filter(Boolean).join(" ")}>
    <ul class="items">
      ${events.map(
        ({ item, type, rating, ts }) => html`<li key=${`${ts} ${type} ${item}`}>
        <div class="about"><${ItemLink} item=${itemOf(item)} /></div>
        <span class="note">${rating === null ? type : `rated ${rating}`} · ${when(ts)}</span>
      </li>`,
      )}
    </ul>
    ${!total && html`<${Empty}>Nothing is known of them, so they get a stranger's list. Check the id, or like something.<//>`}
  <//>`;
}

/** @param {string} signal */
function colourOf(signal) {
  const known = [...REASONS.keys()];
  return seriesColour(known.includes(signal) ? known.indexOf(signal) : known.length);
}

/** @param {{list: Explanation[]}} props */
function Legend({ list }) {
  const signals = list.flatMap((one) =>
    one.contributions.filter(({ value }) => value > 0).map(({ signal }) => signal),
  );
  return html`<ul class="legend">
    ${[...new Set(signals)].sort().map((signal) => html`<li title=${REASONS.get(signal)}><i style=${{ background: colourOf(signal) }}></i>${signal}</li>`)}
  </ul>`;
}

/** An item's reason and each signal's share, which open to the numbers.
 * @param {{explanation: Explanation, itemOf: (id: string) => Item}} props */
function Why({ explanation: { because, contributions }, itemOf }) {
  const raising = contributions.filter(({ value }) => value > 0);
  const total = raising.reduce((sum, { value }) => sum + value, 0);
  const strongest = raising[0]?.signal ?? "trending";
  const reason = because
    ? html`Because of <bdi>${nameOf(itemOf(because))}</bdi>`
    : (REASONS.get(strongest) ?? `Raised by ${strongest}`);
  const rows = contributions.map(({ signal, value, because }) => [
    signal,
    value.toFixed(2),
    value > 0 ? `${Math.round((100 * value) / total)}%` : "",
    because && html`<${ItemLink} item=${itemOf(because)} />`,
  ]);
  return html`<details>
    <summary>
      ${reason}
      <span class="shares" aria-hidden="true">
        ${raising.map(({ signal, value }) => html`<i title=${signal} style=${{ flexGrow: value / total, background: colourOf(signal) }}></i>`)}
      </span>
    </summary>
    <${Table} head=${["Signal", "Adds", "Share", "Because of"]} rows=${rows} />
  </details>`;
}
