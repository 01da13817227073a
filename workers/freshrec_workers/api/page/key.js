// The admin key. It is kept for this tab alone, and never stays in the address bar.

const NAME = "freshrec admin key";

export function storedKey() {
  return sessionStorage.getItem(NAME);
}

/** @param {string | null} key */
export function storeKey(key) {
  if (key) sessionStorage.setItem(NAME, key);
  else sessionStorage.removeItem(NAME);
  dispatchEvent(new Event("keychange"));
}

function takeKeyFromAddress() {
  const [, key] = location.hash.match(/^#key=(.*)/) ?? [];
  if (key === undefined) return;
  history.replaceState(null, "", location.pathname);
  storeKey(key.replace(/%[0-7][0-9a-f]/gi, decodeURIComponent));
}

takeKeyFromAddress();
addEventListener("hashchange", takeKeyFromAddress);
