// Draws the Vega specification that each figure carries, at the width that the figure has.

import { followPointer } from "./tips.js";

const PRINT_SCALE = 300 / 72;
// Vega's interpreter evaluates no script, and these options add no inline style, as the security policy requires.
const OPTIONS = { mode: "vega", ast: true, renderer: "svg", actions: false, defaultStyle: false, hover: false, tooltip: false };
// The room for axes and legend, so that the page does not jump when a chart arrives.
const MARGINS = 76;

const drawn = new Map();
const waiting = new Set();
let working = false;

// A chart inside a closed fold has no width, so it is drawn when the fold opens.
const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) waiting.add(target);
  if (!working) work();
});

export function drawCharts(root) {
  for (const [canvas, { view }] of drawn) {
    if (canvas.isConnected) continue;
    view?.finalize();
    resizes.unobserve(canvas);
    drawn.delete(canvas);
  }
  for (const canvas of root.querySelectorAll(".chart .canvas")) {
    if (drawn.has(canvas)) continue;
    canvas.style.minHeight = `${Number(canvas.dataset.height) + MARGINS}px`;
    drawn.set(canvas, {});
    resizes.observe(canvas);
    offerFiles(canvas.closest("figure"));
  }
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** One chart at a time, the nearest to the window first, leaving the page free to answer in between. */
async function work() {
  working = true;
  const distance = (canvas) => Math.max(0, Math.abs(canvas.getBoundingClientRect().top) - innerHeight);
  while (waiting.size) {
    const canvas = [...waiting].reduce((best, other) => (distance(other) < distance(best) ? other : best));
    waiting.delete(canvas);
    try {
      await draw(canvas);
    } catch (error) {
      canvas.textContent = "This chart could not be drawn. Reload the page to try again.";
      console.error(error);
    }
    await new Promise((resolve) => setTimeout(resolve));
  }
  working = false;
}

async function draw(canvas) {
  const { default: embed } = await import("./vega.js");
  const [state, width] = [drawn.get(canvas), canvas.clientWidth];
  if (!state || !width || width === state.width) return;
  const figure = canvas.closest("figure");
  // Vega replaces the canvas's label with the description.
  const spec = { ...specOf(figure), description: canvas.ariaLabel, width, signals: [{ name: "outerWidth", value: width }] };
  const first = !state.view;
  state.view?.finalize();
  state.width = width;
  state.view = (await embed(canvas, spec, OPTIONS)).view;
  canvas.style.minHeight = "";
  if (first) followPointer(canvas, () => state.view, spec.usermeta);
}

const specOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

/** A file is drawn afresh, with its heading and at its own width, so that it does not depend on the window. */
function offerFiles(figure) {
  for (const format of ["svg", "png"]) {
    const button = Object.assign(document.createElement("button"), {
      type: "button",
      className: "export",
      textContent: format.toUpperCase(),
      ariaLabel: `Save ${figure.dataset.name} as ${format.toUpperCase()}`,
    });
    button.onclick = async () => {
      const { default: embed } = await import("./vega.js");
      const title = JSON.parse(figure.querySelector(".canvas").dataset.heading);
      const { view } = await embed(document.createElement("div"), { ...specOf(figure), title }, OPTIONS);
      const name = `${figure.dataset.name}.${format}`;
      if (format === "svg") save(new Blob([await view.toSVG()], { type: "image/svg+xml" }), name);
      else (await view.toCanvas(PRINT_SCALE)).toBlob((blob) => save(blob, name));
      view.finalize();
    };
    figure.querySelector("figcaption").append(button);
  }
}
