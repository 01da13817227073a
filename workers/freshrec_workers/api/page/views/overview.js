// Health, and the figures that move.

/** @import { Answer, Problem, Sample, Status } from "../types.js" */
import { Card, Empty, html, loaded, number, withCode } from "../parts.js";
import { Plot } from "../plot.js";

const SMOOTHING = 3; // Samples. Workers report on a beat of their own, so one step alone would jitter.

/** @param {{samples: Answer<Sample[]>}} props */
export function Overview({ samples }) {
  return html`<h1>Overview</h1>
    ${loaded(samples, (all) => {
      const { status } = all[all.length - 1];
      return html`<${Totals} status=${status} />
        <${Health} status=${status} />
        <${Plots} samples=${all} />`;
    })}`;
}

/** @param {{status: Status}} props */
function Totals({ status }) {
  const totals = {
    Users: status.users,
    Visitors: status.visitors,
    Items: status.items,
    Ratings: status.ratings,
    Interactions: status.interactions,
    "Events a second": status.events_per_second,
    Workers: status.workers,
    Servers: status.servers,
  };
  return html`<dl class="totals">
    ${Object.entries(totals).map(([name, value]) => html`<div><dt>${name}</dt><dd>${number(value)}</dd></div>`)}
  </dl>`;
}

/** @param {{status: Status}} props */
function Health({ status }) {
  const line = (/** @type {Problem} */ problem, /** @type {string} */ kind) =>
    html`<li class=${kind}><b>${withCode(problem.message)}.</b> ${withCode(problem.remedy)}.</li>`;
  const advice = html`No event has arrived yet. Try <code>freshrec load FILE</code>, or send one to <code>POST /v1/events</code>.`;
  return html`<${Card} title="Health">
    <ul class="problems">
      ${status.healthy && html`<li class="good"><b>All is well.</b> ${status.items ? "Lists are fresh." : advice}</li>`}
      ${status.problems.map((problem) => line(problem, "bad"))}
      ${status.warnings.map((problem) => line(problem, "warning"))}
    </ul>
  <//>`;
}

/** @param {{samples: Sample[]}} props */
function Plots({ samples }) {
  const times = samples.map(({ time }) => time);

  /** @param {(status: Status) => number | null | undefined} read @param {number} [factor] */
  const over = (read, factor = 1) =>
    samples.map(({ status }) => {
      const value = read(status);
      return value == null ? null : value * factor;
    });

  /** @param {Record<string, (number | null)[]>} series @param {string} unit @param {unknown} otherwise */
  const plot = (series, unit, otherwise) =>
    Object.values(series).some((values) => values.some((value) => value !== null))
      ? html`<${Plot} times=${times} series=${series} unit=${unit} />`
      : html`<${Empty}>${otherwise}<//>`;

  const latency = { p50: over((s) => s.latency?.p50, 1000), p99: over((s) => s.latency?.p99, 1000) };
  const quality = {
    "Their own list": over((s) => s.quality?.hit_rate, 100),
    "The popular list": over((s) => s.quality?.popular_hit_rate, 100),
  };
  return html`<div class="plots">
    <${Card} title="Events by type" note="Events a second.">
      ${plot(ratesByType(samples), "", "This fills as events arrive.")}
    <//>
    <${Card} title="Lag" note="Events in Kafka that no worker has read yet.">
      ${plot({ Unread: over((s) => s.lag) }, "", "Lag is known once Kafka and Redis both answer.")}
    <//>
    <${Card} title="Latency" note="From an event to its user's new list, in the last minute.">
      ${plot(latency, " ms", "No event has arrived in the last minute.")}
    <//>
    <${Card} title="Live quality" note="How often what users liked next was in the top ten.">
      ${plot(quality, "%", "This fills as known users like new items.")}
    <//>
    <${Card} title="Take-up" note="The share of shown items that users went on to choose.">
      ${plot({ "Taken up": over((s) => s.take_up?.rate, 100) }, "%", html`Send <code>shown</code> events with the items that your pages show, and this fills.`)}
    <//>
  </div>`;
}

/** The status gives running totals, which start again when a worker does. @param {Sample[]} samples */
function ratesByType(samples) {
  const types = new Set(samples.flatMap(({ status }) => Object.keys(status.types ?? {})));
  const rates = (/** @type {string} */ type) =>
    samples.map(({ time, status }, at) => {
      const before = samples[Math.max(at - SMOOTHING, 0)];
      if (!at || !status.types || !before.status.types) return null;
      const added = (status.types[type] ?? 0) - (before.status.types[type] ?? 0);
      return added < 0 ? null : added / (time - before.time);
    });
  return Object.fromEntries([...types].sort().map((type) => [type, rates(type)]));
}
