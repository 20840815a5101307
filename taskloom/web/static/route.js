// Where the page is: "#/list?state=failed&task=t7".
import { present } from "./api.js";

export function route() {
  const [path, query] = location.hash.slice(2).split("?");
  return { view: path || "overview", ...Object.fromEntries(new URLSearchParams(query)) };
}

export function href({ view, ...query }) {
  const text = new URLSearchParams(present(query)).toString();
  return `#/${view}${text && "?"}${text}`;
}

/** This place with some of its parts changed. */
export const here = (changes) => href({ ...route(), ...changes });

export function go(changes, replace = false) {
  location[replace ? "replace" : "assign"](here(changes));
}

/** Who is signed in, once that is known. */
export const me = {};
