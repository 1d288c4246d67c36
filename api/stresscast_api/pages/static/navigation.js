// Pages are made by the server. This asks for them with the viewer's token, and again while work is pending.

import { credentials, remember, token } from "./session.js";
import { adopt, counterpart, swapAround, swapLiveParts, swapPage } from "./swapping.js";

const FIRST_PAUSE = 400;
const LONGEST_PAUSE = 4000;
const IDLE_PAUSE = 10_000;
// What someone else can change at any time, as by closing a batch or retrying a job.
const CHANGEABLE = "[data-watched], [data-live] .notice";

const here = () => location.pathname + location.search;
const isUnloaded = () => document.querySelector("[data-unloaded]") !== null;
let shown = here();
let request = new AbortController();
let timer;
let pause = FIRST_PAUSE;
// The page that filters have asked for, until it is shown, and the end of the press that is under way.
let filtering = null;
let pressed = null;

export function start() {
  addEventListener("pointerdown", notePress, true);
  addEventListener("click", deferClick, true);
  addEventListener("popstate", () => here() !== shown && load());
  document.addEventListener("visibilitychange", () => !document.hidden && document.querySelector(CHANGEABLE) && refresh());
  if (token() || isUnloaded()) return load();
  adopt(document.body);
  return watch();
}

/** `filters` is the form that made the address, which stays in place under the viewer's hands. */
export function go(address, filters) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  const loading = load(filters).finally(() => filtering === loading && (filtering = null));
  filtering = filters ? loading : null;
  return loading;
}

/** A press takes the focus from a text box, which applies it. Swapping the page before it ends would lose the click. */
function notePress({ target }) {
  pressed = null;
  if (!target.closest("a[href], button")) return;
  pressed = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resolve), { once: true });
  });
}

/** A link or a button made for the earlier selection passes its click to the one made for the new. */
async function deferClick(event) {
  const control = event.target.closest("[data-live] :is(a[href], button)");
  if (!filtering || !control) return;
  event.preventDefault();
  event.stopPropagation();
  while (filtering) await filtering;
  if (here() === shown) counterpart(control, document)?.dispatchEvent(new MouseEvent("click", event));
}

export async function load(filters) {
  document.body.classList.add("loading");
  const page = await fetchPage();
  const asked = request;
  if (filters) await pressed;
  if (!page || request !== asked) return;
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
  const [account, page] = [token(), await fetchPage()];
  if (!page) return;
  if (token() !== account || !swapLiveParts(page)) swapPage(page);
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
    if (document.querySelector(CHANGEABLE)) timer = setTimeout(() => (document.hidden ? watch() : refresh()), IDLE_PAUSE);
  }
}
