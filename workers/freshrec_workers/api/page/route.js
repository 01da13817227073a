// Each view has a link: #/VIEW?ARGUMENTS.

import { useEffect, useState } from "preact/hooks";

/** @param {string} view @param {Record<string, string> | URLSearchParams} [query] */
export function link(view, query = {}) {
  const text = String(new URLSearchParams(query));
  return `#/${view}${text && `?${text}`}`;
}

/** @param {string} id @param {boolean} [visitor] */
export function userLink(id, visitor = false) {
  return link("users", { [visitor ? "visitor" : "user"]: id });
}

/**
 * Renders again after each of these events on the window.
 * @param {string} event
 */
export function useWindowEvent(event) {
  const [, setCount] = useState(0);
  useEffect(() => {
    const update = () => setCount((count) => count + 1);
    addEventListener(event, update);
    return () => removeEventListener(event, update);
  }, [event]);
}

export function useRoute() {
  useWindowEvent("hashchange");
  const [, view = "", query = ""] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  return { view, query: new URLSearchParams(query) };
}
