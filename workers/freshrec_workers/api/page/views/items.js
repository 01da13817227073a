// Finding an item, and its trend, similar items and audience.

/** @import { Answer, Item, ItemReport } from "../types.js" */
import { useState } from "preact/hooks";
import { get, useAnswer } from "../api.js";
import {
  Card,
  counted,
  Empty,
  html,
  ItemRow,
  ItemSearch,
  Labels,
  loaded,
  nameOf,
  Picture,
  SendButton,
  Table,
} from "../parts.js";
import { Plot } from "../plot.js";
import { link, userLink } from "../route.js";

const SPANS = { "Its whole life": 0, "30 days": 30 * 86_400, "A day": 86_400, "An hour": 3600 };

/** @param {{query: URLSearchParams}} props */
export function Items({ query }) {
  if (query.get("item")) return html`<${OneItem} id=${query.get("item")} />`;
  return html`<h1>Items</h1>
    <${Card} title="The catalogue" note="Those that the most users have met come first.">
      <${ItemSearch} label="Find an item" k=${30} browse action=${usersOf} />
    <//>`;
}

/** @param {Item} item */
function usersOf(item) {
  return html`<span class="note">${counted(item.users ?? 0, "user")}</span>`;
}

/** @param {{id: string}} props */
function OneItem({ id }) {
  const [seconds, setSeconds] = useState(0);
  /** @type {Answer<ItemReport>} */
  const answer = useAnswer(() => get("item", seconds ? { item: id, seconds } : { item: id }), seconds, 1000);
  const choose = (/** @type {{currentTarget: HTMLSelectElement}} */ event) =>
    setSeconds(Number(event.currentTarget.value));
  return loaded(
    answer,
    ({ item, times, counts, similar }) => html`<div class="heading">
      <${Picture} item=${item} />
      <h1><bdi>${nameOf(item)}</bdi></h1>
      <a href=${link("playground", { items: id })}>Try it in the playground</a>
      <${SendButton} event=${{ op: "item", item: id, hidden: !item.hidden }}>
        ${item.hidden ? "Show it again" : "Hide from all lists"}
      <//>
    </div>
    <p class="note">Item <bdi>${id}</bdi>, met by ${counted(item.users ?? 0, "user")}. <${Labels} item=${item} /></p>
    ${item.hidden && html`<p class="banner" role="status">It is hidden, so no list holds it.</p>`}
    ${item.expired && html`<p class="banner">It has expired or was removed, so no list holds it. A newer item event can bring it back.</p>`}
    <${Card} title="Trend" note="Users by when they last met it, up to the store's newest event.">
      ${
        times.length
          ? html`<label class="short">Span<select onChange=${choose}>${Object.entries(SPANS).map(([name, value]) => html`<option value=${value}>${name}</option>`)}</select></label>
            <${Plot} times=${times} series=${{ Users: counts }} unit="" bars />`
          : html`<${Empty}>Nobody has met it yet. Its audience may be the first.<//>`
      }
    <//>
    <div class="columns">
      <${Card} title="Similar items">
        <ol class="items ranked">
          ${similar.map((other) => html`<${ItemRow} key=${other.item} item=${other} actions=${usersOf(other)} />`)}
        </ol>
        ${!similar.length && html`<${Empty}>There is no other item to show yet.<//>`}
      <//>
      <${Audience} id=${id} />
    </div>`,
  );
}

/** @param {{id: string}} props */
function Audience({ id }) {
  /** @type {Answer<{users: string[], scores: number[]}>} */
  const answer = useAnswer(() => get("audience", { item: id, k: 20 }), id, 10_000);
  return html`<${Card} title="Audience" note="The users most likely to like it, of those who have not met it.">
    ${loaded(answer, ({ users, scores }) => {
      const rows = users.map((user, at) => [
        html`<a href=${userLink(user)}><bdi>${user}</bdi></a>`,
        scores[at].toFixed(2),
      ]);
      return rows.length
        ? html`<${Table} head=${["User", "Score"]} rows=${rows} />`
        : html`<${Empty}>There is nobody to name yet. Tags, a title or a few likes will find its audience.<//>`;
    })}
  <//>`;
}
