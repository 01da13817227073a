// What an operator should look at now and then: rejects, unknown types and suspects.

/** @import { Answer, Counts, Reject, Sample, Suspect } from "../types.js" */
import { describe, get, useAnswer } from "../api.js";
import { Card, Empty, html, ItemLink, loaded, number, Table, when } from "../parts.js";
import { userLink } from "../route.js";

const MOST_SUSPECTS = 100;

/** @param {{samples: Answer<Sample[]>}} props */
export function Review({ samples }) {
  return html`<h1>Review</h1>
    <${Rejects} />
    <${Card} title="Unknown types">${loaded(samples, (all) => unknownTypes(all[all.length - 1].status.unknown_types ?? {}))}<//>
    <${Suspects} />`;
}

function Rejects() {
  /** @type {Answer<{reasons: Counts, records: Reject[]}>} */
  const answer = useAnswer(() => get("rejects"), null, 3000);
  return html`<${Card} title="Rejects">
    ${loaded(answer, ({ reasons, records }) => {
      const rows = Object.entries(reasons).map(([reason, count]) => {
        const latest = records.find((record) => record.reason === reason);
        const place =
          latest && `partition ${latest.partition}, offset ${latest.offset}, ${when(latest.time)}`;
        return [html`<bdi>${reason}</bdi>`, number(count), place];
      });
      if (!rows.length) return html`<${Empty}>No record was rejected.<//>`;
      return html`<p class="note">These records were not valid events, and were left out. Mend their producer, or the <code>fields</code> setting. After a change of settings, <code>freshrec replay --since TIME</code> reads them again.</p>
        <${Table} head=${["Reason", "Records", "The latest"]} rows=${rows} />`;
    })}
  <//>`;
}

/** @param {Counts} counts */
function unknownTypes(counts) {
  const rows = Object.entries(counts).map(([type, count]) => [
    html`<bdi>${type}</bdi>`,
    number(count),
    html`<code>types.${JSON.stringify(type)} = "view"</code>`,
  ]);
  if (!rows.length) return html`<${Empty}>The workers have met no unknown type since they started.<//>`;
  return html`<p class="note">These count as views. Say in <code>freshrec.toml</code> what each means: view, cart, like, purchase, dislike or ignore. Then restart the workers and servers.</p>
    <${Table} head=${["Type", "Events", "The setting"]} rows=${rows} />`;
}

async function loadSuspects() {
  /** @type {{suspects: Suspect[]}} */
  const { suspects } = await get("suspects");
  const shown = suspects.slice(0, MOST_SUSPECTS);
  return { total: suspects.length, shown, itemOf: await describe(shown.map(({ item }) => item)) };
}

function Suspects() {
  const answer = useAnswer(loadSuspects, null, 10_000);
  return html`<${Card} title="Suspects">
    ${loaded(answer, ({ total, shown, itemOf }) => {
      const rows = shown.map(({ user, item, reason }) => [
        html`<a href=${userLink(user)}><bdi>${user}</bdi></a>`,
        html`<${ItemLink} item=${itemOf(item)} />`,
        reason,
      ]);
      if (!total) return html`<${Empty}>No account is suspected of pushing or burying an item.<//>`;
      return html`<p class="note">These accounts no longer count in other users' lists, so you need do nothing. Honest activity clears an account, and <code>freshrec erase USER</code> removes a fake one.${total > shown.length && ` Here are ${shown.length} of ${number(total)}; freshrec suspects lists them all.`}</p>
        <${Table} head=${["User", "Item", "Reason"]} rows=${rows} />`;
    })}
  <//>`;
}
