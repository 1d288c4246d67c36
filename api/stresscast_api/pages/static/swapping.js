// Ways to put a fetched page on the screen that disturb the viewer as little as possible.

import { drawCharts } from "./charts.js";
import { carryOverForms } from "./fields.js";

const LIVE = "[data-live]";
// What the server last sent for each part that can change by itself.
const sent = new WeakMap();

export function adopt(root) {
  for (const part of root.matches(LIVE) ? [root] : root.querySelectorAll(LIVE)) sent.set(part, part.outerHTML);
  drawCharts(root);
}

export function swapPage(page) {
  document.title = page.title;
  for (const id of ["bar", "main"]) replace(document.getElementById(id), page.getElementById(id));
}

/** Only the live parts that changed, so that a half-filled form is left alone. False if the pages differ in parts. */
export function swapLiveParts(page) {
  const pairs = [...document.querySelectorAll(LIVE)].map((part) => [part, page.getElementById(part.id)]);
  if (!pairs.length || pairs.some(([, fresh]) => !fresh)) return false;
  for (const [part, fresh] of pairs) if (fresh.outerHTML !== sent.get(part)) replace(part, fresh, carryOverForms);
  return true;
}

/** Everything but these filters. Replacing them too would swallow the click that took the focus from a text box. */
export function swapAround(filters, page) {
  const live = filters.closest(LIVE);
  let twin = page.querySelector(".filters");
  if (!twin || !filters.isConnected) return false;
  if (!live) return swapLiveParts(page);
  const whole = twin.closest(LIVE).outerHTML;
  // A refused page may lack the choices that would mend it.
  if (!page.querySelector(".notice.failed")) {
    updateChips(filters, twin);
    updateLists(filters, twin);
  }
  for (let kept = filters; kept !== live; kept = kept.parentElement) {
    const [parent, fresh] = [twin.parentElement, [...twin.parentElement.children]];
    for (const sibling of [...kept.parentElement.children]) if (sibling !== kept) sibling.remove();
    kept.before(...fresh.slice(0, fresh.indexOf(twin)));
    kept.after(...fresh.slice(fresh.indexOf(twin) + 1));
    twin = parent;
  }
  adopt(live);
  // The filters that stayed are no news, or the next look at the page would replace them in mid-word.
  sent.set(live, whole);
  return true;
}

function updateLists(filters, fresh) {
  const look = (list) => [...list.options].map(({ value }) => value).join();
  for (const list of fresh.querySelectorAll("select")) {
    const old = filters.elements[list.id];
    if (old && look(old) !== look(list)) replace(old, list);
  }
}

/** Chips follow the page: the models that the server chose, and the strengths of the sweeps that are ticked. */
function updateChips(filters, fresh) {
  const byName = (form) => new Map([...form.querySelectorAll(".chips:has(input)")].map((chips) => [chips.elements[0].name, chips]));
  const look = (chips) => [...chips.elements].map(({ value, checked }) => [value, checked]).join();
  const [shown, wanted] = [byName(filters), byName(fresh)];
  for (const [name, chips] of shown) if (!wanted.has(name)) chips.remove();
  let before;
  for (const [name, chips] of wanted) {
    const old = shown.get(name);
    if (!old) before?.after(chips);
    else if (look(old) !== look(chips)) replace(old, chips);
    before = old?.isConnected ? old : chips;
  }
}

/** In `root`, the element that stands for this one of an earlier page. */
export function counterpart(element, root) {
  const mark = ["id", "aria-label", "href"].find((name) => element?.hasAttribute(name));
  return mark && root.querySelector(`[${mark}="${CSS.escape(element.getAttribute(mark))}"]`);
}

/** The focus and the open folds pass to the elements of the same id or label. */
function replace(old, fresh, carryOver) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const open = [...old.querySelectorAll("details[id][open]")];
  old.replaceWith(fresh);
  adopt(fresh);
  carryOver?.(old, fresh);
  for (const { id } of open) document.getElementById(id)?.setAttribute("open", "");
  counterpart(focused, fresh)?.focus({ preventScroll: true });
}
