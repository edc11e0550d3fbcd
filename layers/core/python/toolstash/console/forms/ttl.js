import { insist, number } from "./controls.js";

const LONGEST = 7 * 86400;

export function ttl(options) {
  const read = (typed) => {
    const seconds = Number(typed.replace(/,(?=\d{3}\b)/g, ""));
    const isAllowed = Number.isInteger(seconds) && seconds >= 1 && seconds <= LONGEST;
    insist(isAllowed, "Enter whole seconds, from 1 to 604,800 (7 days).");
    return seconds;
  };
  return number({ read, inputmode: "numeric", placeholder: "60", ...options });
}
