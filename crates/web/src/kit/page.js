// Keeps a page up to date in place, and reads charts out under the pointer. The server makes all of
// every page, so each reads without this.

/** A server that is frozen, or behind a tunnel that has died, would otherwise never be missed. */
const TIMEOUT_MS = 20_000;

/**
 * Adds an element of the script's own, outside the parts that an update replaces.
 * @param {Element | null} parent
 * @param {string} tag
 * @param {string} className
 * @param {string} role
 */
function add(parent, tag, className, role) {
  const element = Object.assign(document.createElement(tag), { className, role, hidden: true });
  parent?.append(element);
  return element;
}

const pauseButton = add(document.querySelector("header"), "button", "pause", "button");
const trouble = add(document.body, "div", "trouble warning", "alert");
const readout = add(document.body, "div", "readout", "status");

/**
 * Nodes of one kind, among one parent's children, can stand for each other.
 * @param {Node} node
 */
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return [node.nodeName, node.getAttribute("class"), node.getAttribute("data-key")].join();
}

/**
 * Makes `old` like `fresh` and keeps its elements, and with them focus, scrolling and typed text.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // It is the reader who opens a <details>.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of old.childNodes) {
    const alike = unused.get(kindOf(child)) ?? [];
    alike.push(child);
    unused.set(kindOf(child), alike);
  }
  const children = Array.from(fresh.childNodes, (child) => {
    const kept = unused.get(kindOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

let isPaused = false;
let updatedAt = new Date();
let timer = 0;

/** @param {string} cause */
function complain(cause) {
  const time = updatedAt.toISOString().slice(0, 19).replace("T", " ");
  const text = `This page has not been updated since ${time} UTC. ${cause}`;
  // A screen reader would say it again each time.
  if (trouble.textContent !== text) trouble.textContent = text;
  trouble.hidden = false;
}

async function update() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (isPaused) return;
  if (!answer.ok || !page.querySelector("main#content")) {
    const cause = page.querySelector("main .warning li")?.textContent;
    complain(cause ? `polder says: ${cause}.` : `The server answers with status ${answer.status}.`);
    return;
  }
  const focused = document.activeElement;
  for (const selector of [".corner", "main"]) {
    const [old, fresh] = [document.querySelector(selector), page.querySelector(selector)];
    if (old && fresh) morph(old, fresh);
  }
  // An element that had to move has lost the focus.
  if (focused !== document.activeElement && focused instanceof HTMLElement) {
    focused.focus({ preventScroll: true });
  }
  updatedAt = new Date();
  trouble.hidden = true;
  if (reading) read(reading.plot, reading.position);
}

/** The server says in each answer how soon to ask again, or that there is no need. */
function schedule() {
  const seconds = Number(document.querySelector("main")?.dataset.updateS);
  pauseButton.hidden = !seconds;
  pauseButton.textContent = isPaused ? "Resume updates" : "Pause updates";
  pauseButton.classList.toggle("paused", isPaused);
  clearTimeout(timer);
  if (seconds && !isPaused) timer = setTimeout(tick, seconds * 1000);
}

async function tick() {
  if (!isPaused && !document.hidden && !pauseButton.hidden) {
    await update().catch(() => complain("polder does not answer; the page keeps trying."));
  }
  schedule();
}

pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  schedule();
  void tick();
});
document.addEventListener("visibilitychange", tick);
schedule();

/** @type {{ plot: Element, position: number } | undefined} */
let reading;

/**
 * Shows the values at one of a chart's points, or hides them if there is no such point.
 * @param {Element | null} plot
 * @param {number} position
 */
function read(plot, position) {
  document.querySelector(".readings [aria-current]")?.removeAttribute("aria-current");
  const column = plot?.isConnected ? plot.querySelectorAll(".readings rect")[position] : undefined;
  reading = plot && column ? { plot, position } : undefined;
  readout.hidden = !column;
  if (!plot || !column) return;
  column.setAttribute("aria-current", "true");
  readout.textContent = column.textContent;
  const [box, whole] = [column.getBoundingClientRect(), plot.getBoundingClientRect()];
  // It stands below the chart, or above if there is no room, so that it hides none of it.
  const { offsetWidth: width, offsetHeight: height } = readout;
  const left = Math.max(whole.left, Math.min(box.left - width / 2, whole.right - width));
  const isAbove = whole.bottom + height > innerHeight && whole.top > height;
  readout.style.left = `${scrollX + left}px`;
  readout.style.top = `${scrollY + (isAbove ? whole.top - height : whole.bottom)}px`;
}

/** @param {Event} event */
function plotOf({ target }) {
  return target instanceof Element ? target.closest(".plot") : null;
}

/** @param {PointerEvent} event */
function point(event) {
  const plot = plotOf(event);
  const columns = Array.from(plot?.querySelectorAll(".readings rect") ?? []);
  const position = columns.findIndex((column) => {
    const { left, right } = column.getBoundingClientRect();
    return left - 1 <= event.clientX && event.clientX <= right + 1;
  });
  read(plot, position);
}

document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);
addEventListener("resize", () => read(null, 0));
document.addEventListener("focusout", (event) => {
  if (plotOf(event) === reading?.plot) read(null, 0);
});
document.addEventListener("keydown", (event) => {
  const plot = plotOf(event);
  if (!plot || event.altKey || event.metaKey) return;
  const last = plot.querySelectorAll(".readings rect").length - 1;
  const from = reading?.plot === plot ? reading.position : last + 1;
  const [ArrowLeft, ArrowRight] = [Math.max(from - 1, 0), Math.min(from + 1, last)];
  const position = { ArrowLeft, ArrowRight, Home: 0, End: last, Escape: -1 }[event.key];
  if (position === undefined) return;
  event.preventDefault();
  read(plot, position);
});
// From here on the script reads charts out, in place of the browser's slower tooltips.
document.body.classList.add("scripted");
