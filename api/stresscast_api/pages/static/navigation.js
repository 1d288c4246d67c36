// Pages are made by the server. This asks for them with the viewer's token and swaps them in.

import { drawCharts } from "./charts.js";
import { credentials, remember, token } from "./session.js";

const FIRST_PAUSE = 400;
const LONGEST_PAUSE = 4000;

const here = () => location.pathname + location.search;
let shown = here();
let request = new AbortController();
let timer;
let pause = FIRST_PAUSE;
// What the server last sent for each part that can change by itself.
const sent = new WeakMap();

export function start() {
  addEventListener("popstate", () => here() !== shown && load());
  if (token() || document.querySelector("[data-unloaded]")) load();
  else adopt(document.body);
}

export function go(address) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  return load();
}

export async function load() {
  const samePage = shown.split("?")[0] === location.pathname;
  document.body.classList.add("loading");
  const page = await fetchPage();
  if (!page) return;
  const restore = samePage ? noteState(document.body) : () => {};
  const wasFrame = document.querySelector("[data-unloaded]");
  document.title = page.title;
  for (const id of ["bar", "main"]) document.getElementById(id).replaceWith(page.getElementById(id));
  shown = here();
  pause = FIRST_PAUSE;
  adopt(document.body);
  restore();
  if (!samePage) {
    document.getElementById("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  if (!samePage || wasFrame) document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

/** Update only the live parts that changed, so that a half-filled form is left alone. */
export async function refresh() {
  if (here() !== shown) return load();
  const page = await fetchPage();
  if (!page) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) return load();
    if (fresh.outerHTML === sent.get(part)) continue;
    const restore = noteState(part);
    part.replaceWith(fresh);
    adopt(fresh);
    restore();
  }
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
    timer = setTimeout(document.querySelector("[data-unloaded]") ? load : refresh, LONGEST_PAUSE);
    return null;
  } finally {
    if (request.signal === signal) document.body.classList.remove("loading");
  }
}

function adopt(root) {
  for (const part of [root, ...root.querySelectorAll("[data-live]")]) {
    if (part.matches("[data-live]")) sent.set(part, part.outerHTML);
  }
  drawCharts(root);
  watch();
}

function watch() {
  clearTimeout(timer);
  if (!document.querySelector("[data-pending]")) {
    pause = FIRST_PAUSE;
    return;
  }
  timer = setTimeout(() => (document.hidden ? watch() : refresh()), pause);
  pause = Math.min(pause * 1.15, LONGEST_PAUSE);
}

/** Returns a function that gives a replacement the focus, the typing and the open folds that `root` has now. */
function noteState(root) {
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  const open = [...root.querySelectorAll("details[id][open]")].map((fold) => fold.id);
  const label = focused?.getAttribute("aria-label");
  return () => {
    for (const id of open) document.getElementById(id)?.setAttribute("open", "");
    const heir = label
      ? document.querySelector(`[aria-label="${CSS.escape(label)}"]`)
      : document.getElementById(focused?.id);
    if (heir?.type === "text") {
      heir.value = focused.value;
      heir.setSelectionRange(focused.selectionStart, focused.selectionEnd);
    }
    heir?.focus({ preventScroll: true });
  };
}
