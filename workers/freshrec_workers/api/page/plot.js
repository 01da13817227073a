// A plot over time, which follows its data, its box's width and the colour scheme.

import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { html, number } from "./parts.js";

const HEIGHT = 150;
const COLOURS = 16; // style.css has --series-0 to --series-15.

/** @param {number} index */
export function seriesColour(index) {
  return `var(--series-${index % COLOURS})`;
}

/** A canvas cannot use CSS variables. @param {string} name */
function resolved(name) {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** @param {{times: number[], series: Record<string, (number | null)[]>, unit: string, bars?: boolean}} props */
export function Plot({ times, series, unit, bars }) {
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plot = useRef(/** @type {uPlot | null} */ (null));
  const names = Object.keys(series);

  useEffect(() => {
    const element = /** @type {HTMLDivElement} */ (box.current);
    const axis = {
      stroke: resolved("--muted"),
      grid: { stroke: resolved("--line"), width: 1 },
      ticks: { show: false },
    };
    const made = new uPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        legend: { show: false },
        cursor: { show: false },
        scales: { y: { range: (_plot, _low, high) => [0, high ? high * 1.15 : 1] } },
        axes: [
          {
            ...axis,
            size: 34,
            space: 90,
            values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => tickLabel(tick, step)),
          },
          { ...axis, size: 48, gap: 0 },
        ],
        series: [
          {},
          ...names.map((_, index) => {
            const stroke = resolved(`--series-${index % COLOURS}`);
            const shape = bars
              ? { paths: uPlot.paths.bars?.({ size: [0.8] }), fill: stroke, width: 0 }
              : { width: 2 };
            return { stroke, points: { show: false }, ...shape };
          }),
        ],
      },
      undefined,
      element,
    );
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    plot.current = made;
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [names.join()]);

  useEffect(() => plot.current?.setData([times, ...Object.values(series)]));

  const legend = Object.entries(series).map(
    ([name, values], index) => html`<li>
      <i style=${{ background: seriesColour(index) }}></i>${name}${" "}
      ${!bars && html`<b>${number(values.at(-1))}${unit}</b>`}
    </li>`,
  );
  return html`<div class="plot" ref=${box} role="img" aria-label=${`A plot of ${names.join(" and ")}`}></div>
    <ul class="legend">${legend}</ul>`;
}

/** @param {number} time @param {number} step The seconds between two ticks. */
function tickLabel(time, step) {
  const date = new Date(time * 1000);
  if (step < 86_400) return date.toLocaleTimeString("en-GB", { timeStyle: step < 60 ? "medium" : "short" });
  return date.toLocaleDateString(
    "en",
    step < 28 * 86_400 ? { month: "short", day: "numeric" } : { month: "short", year: "numeric" },
  );
}
