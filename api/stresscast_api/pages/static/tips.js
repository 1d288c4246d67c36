// The figures under the pointer. Everything is set as text, since labels hold users' names.

const GAP = 14;
// How many pixels from a mark a pointer still means it, and how many marks at one place are listed.
const REACH = 22;
const MOST_LINES = 12;

export function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines.length;
  if (tip.hidden) return;
  tip.replaceChildren(
    ...lines.map(({ text, colour }) => {
      const line = Object.assign(document.createElement("div"), { textContent: text, className: colour ? "keyed" : "" });
      line.style.borderColor = colour ?? "";
      return line;
    }),
  );
  const beside = (at, size, room) => Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

/** A finger covers more than a mark, and lines and grids have no mark for each value, so all are looked up by place. */
export function followPointer(canvas, currentView, readout) {
  const point = (event) => showTip(event, readAt(canvas, currentView(), readout, event));
  canvas.addEventListener("pointermove", (event) => event.pointerType !== "touch" && point(event));
  canvas.addEventListener("click", point);
  canvas.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && showTip(event, []));
}

function readAt(canvas, view, readout, { clientX, clientY }) {
  const box = canvas.querySelector(".role-frame .background").getScreenCTM();
  const [left, top] = [clientX - box.e, clientY - box.f];
  const inside = left >= 0 && top >= 0 && left < view.width() && top < view.height();
  const x = Math.round(view.scale("x").invert(left));
  if (readout.grid) return inside ? readGrid(readout, x, left / view.width(), top / view.height()) : [];
  const marks = readMarks(view, left, top);
  return marks.length || !inside ? marks : readLines(view, readout, x);
}

/** The nearest mark, with those that it hides. */
function readMarks(view, left, top) {
  const beyond = (at, low, high) => Math.max(0, low - at, at - high);
  const distance = ({ bounds }) => Math.hypot(beyond(left, bounds.x1, bounds.x2), beyond(top, bounds.y1, bounds.y2));
  const [frame] = view.scenegraph().root.items;
  const items = frame.items.flatMap((mark) => mark.items).filter((item) => item.tooltip);
  const least = items.reduce((best, item) => Math.min(best, distance(item)), REACH);
  const texts = [...new Set(items.filter((item) => distance(item) <= least).map((item) => item.tooltip))];
  if (texts.length > MOST_LINES) texts.splice(MOST_LINES, Infinity, `and ${texts.length - MOST_LINES} more`);
  return texts.map((text) => ({ text }));
}

function readLines(view, { along, lines }, x) {
  const found = lines.flatMap(({ label, colour, data }) =>
    view.data(data).filter((row) => row.x === x).map((row) => ({ text: `${label}: ${+row.y.toPrecision(4)}`, colour })),
  );
  return found.length ? [{ text: `${along} ${x}` }, ...found] : [];
}

function readGrid({ along, grid }, x, across, down) {
  const row = Math.floor(down * grid.rows.length);
  const cells = grid.cells[row].split(" ");
  const column = Math.floor(across * cells.length);
  if (!cells[column]) return [];
  return [grid.rows[row], `${along} ${grid.columns?.[column] ?? x}`, `${grid.unit}: ${cells[column]}`].map((text) => ({ text }));
}
