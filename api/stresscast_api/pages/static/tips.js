// The figures under the pointer. Everything is set as text, since labels hold users' names.

const GAP = 14;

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

/** Lines and grids have no mark for each value, so theirs are looked up from the pointer's position. */
export function followPointer(canvas, currentView, readout) {
  canvas.addEventListener("pointerleave", (event) => showTip(event, []));
  if (!readout.grid && !readout.lines.length) return;
  canvas.addEventListener("pointermove", (event) => {
    const view = currentView();
    const box = canvas.querySelector(".role-frame .background").getScreenCTM();
    const [left, top] = [event.clientX - box.e, event.clientY - box.f];
    if (left < 0 || top < 0 || left >= view.width() || top >= view.height()) return showTip(event, []);
    const x = Math.round(view.scale("x").invert(left));
    if (!readout.grid) return showTip(event, readLines(view, readout, x));
    return showTip(event, readGrid(readout, x, left / view.width(), top / view.height()));
  });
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
