// Requests to the HTTP API, which is all that the page uses.

/** @import { Answer, Item } from "./types.js" */
import { useEffect, useState } from "preact/hooks";
import { storedKey } from "./key.js";

const TIMEOUT_MS = 15_000;

export class RequestError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {Record<string, string | number | boolean>} [query] */
export function get(route, query = {}) {
  const pairs = Object.entries(query).map(([name, value]) => [name, String(value)]);
  return request(`${route}?${new URLSearchParams(pairs)}`, {});
}

/** @param {string} route @param {object} body */
export function post(route, body) {
  return request(route, { method: "POST", body: JSON.stringify(body) });
}

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function request(path, options) {
  const response = await fetch(`v1/${path}`, {
    headers: { Authorization: `Bearer ${storedKey()}`, "Content-Type": "application/json" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...options,
  }).catch(() => {
    throw new RequestError("The server does not answer; check that freshrec serve is running", 0);
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ detail: `The server answered ${response.status}` }));
  throw new RequestError(problem.detail, response.status);
}

/**
 * A function that gives the item for each of these ids, with its title if it has one.
 * @param {(string | null)[]} ids
 * @returns {Promise<(id: string) => Item>}
 */
export async function describe(ids) {
  /** @type {{items: Item[]}} */
  const { items } = await post("items", { ids: [...new Set(ids)].filter(Boolean) });
  const known = new Map(items.map((item) => [item.item, item]));
  return (id) => known.get(id) ?? { item: id, title: null, tags: [], attributes: {} };
}

/**
 * Loads now, whenever `subject` changes, and `everyMs` after each answer while the tab is in view.
 * The last answer stays until there is a newer one.
 * @template T
 * @param {() => Promise<T>} load
 * @param {unknown} subject
 * @param {number} everyMs
 * @returns {Answer<T>}
 */
export function useAnswer(load, subject, everyMs) {
  const [state, setState] = useState(/** @type {{data?: T, error?: Error}} */ ({}));
  const [round, setRound] = useState(0);
  useEffect(() => {
    let [wanted, timer] = [true, 0];
    const poll = async () => {
      const news = await load().then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error }),
      );
      if (!wanted) return;
      setState((before) => ({ ...before, ...news }));
      pause();
    };
    const pause = () => {
      timer = setTimeout(() => (document.hidden ? pause() : poll()), everyMs);
    };
    poll();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [JSON.stringify(subject), round]);
  return { ...state, refresh: () => setRound((count) => count + 1) };
}
