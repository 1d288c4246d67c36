// Pages are made by the server. This asks for them with the viewer's token, and again while work is pending.

import { credentials, remember, token } from "./session.js";
import { adopt, swapAround, swapLiveParts, swapPage } from "./swapping.js";

const FIRST_PAUSE = 400;
const LONGEST_PAUSE = 4000;

const here = () => location.pathname + location.search;
const isUnloaded = () => document.querySelector("[data-unloaded]") !== null;
let shown = here();
let request = new AbortController();
let timer;
let pause = FIRST_PAUSE;

export function start() {
  addEventListener("popstate", () => here() !== shown && load());
  if (token() || isUnloaded()) return load();
  adopt(document.body);
  return watch();
}

/** `filters` is the form that made the address, which stays in place under the viewer's hands. */
export function go(address, filters) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  return load(filters);
}

export async function load(filters) {
  document.body.classList.add("loading");
  const page = await fetchPage();
  if (!page) return;
  const moved = shown.split("?")[0] !== location.pathname;
  const arriving = moved || isUnloaded();
  if (!(filters && swapAround(filters, page))) swapPage(page);
  if (moved) {
    document.getElementById("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  if (arriving && location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
  [shown, pause] = [here(), FIRST_PAUSE];
  watch();
}

export async function refresh() {
  if (here() !== shown || isUnloaded()) return load();
  const page = await fetchPage();
  if (!page) return;
  if (!swapLiveParts(page)) swapPage(page);
  watch();
}

export function announceOutage(text) {
  Object.assign(document.getElementById("outage"), { textContent: text, hidden: !text });
}

/** The page at this address, or null if it could not be had or another request took over. */
async function fetchPage() {
  clearTimeout(timer);
  request.abort();
  const { signal } = (request = new AbortController());
  remember(token());
  try {
    const answer = await fetch(here(), { headers: credentials(), signal });
    if (answer.status === 401 && token()) {
      remember(null);
      return fetchPage();
    }
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!page.getElementById("main") || [429, 503].includes(answer.status)) throw new Error(answer.statusText);
    announceOutage("");
    return page;
  } catch {
    if (signal.aborted) return null;
    announceOutage("The service does not answer. Trying again…");
    timer = setTimeout(refresh, LONGEST_PAUSE);
    return null;
  } finally {
    if (request.signal === signal) document.body.classList.remove("loading");
  }
}

function watch() {
  clearTimeout(timer);
  if (document.querySelector("[data-pending]")) {
    timer = setTimeout(() => (document.hidden ? watch() : refresh()), pause);
    pause = Math.min(pause * 1.15, LONGEST_PAUSE);
  } else {
    pause = FIRST_PAUSE;
  }
}
