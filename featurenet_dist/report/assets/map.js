// The interactive map. Users' text reaches the page only through textContent.
"use strict";

const MOST_LEGEND_ENTRIES = 1000;
const MOST_RINGS = 300;
const MOST_MATCHES_LISTED = 50;
const HOVER_REACH = 12; // CSS pixels

const byId = (id) => document.getElementById(id);
const canvas = document.querySelector("canvas");
const context = canvas.getContext("2d");
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const counted = (number) => number.toLocaleString("en");

const data = JSON.parse(byId("points").textContent);
const xs = unpack(data.x, Float32Array);
const ys = unpack(data.y, Float32Array);
const shuffled = unpack(data.order, Int32Array); // so that no class hides another
const nameOf = (row) => (data.names ? data.names[row] : `row ${row + 1}`);
const halfWidth = xs.reduce((most, x) => Math.max(most, x), 0.05);
const halfHeight = ys.reduce((most, y) => Math.max(most, y), 0.05);
const colourings = data.colourings.map((colouring) => {
  const codes = unpack(colouring.codes, Int32Array);
  const sizes = colouring.names.map(() => 0);
  for (const code of codes) sizes[code]++;
  const channels = colouring.colours.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
  return { ...colouring, codes, sizes, channels, hidden: sizes.map(() => false) };
});

const HOME = { x: 0, y: 0, zoom: 1 };
const view = { ...HOME };
let colouring = colourings[0];
let highlighted = null; // the class under the pointer in the legend
let found = null; // the rows that match the search, the best first
let picked = null; // the one that the search means: an exact or only match, or one chosen from the list
let hovered = null;
let points = null; // the painted points, which rings are drawn over
let frame = null;

function projection() {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = view.zoom * Math.min((width - 48) / (2 * halfWidth), (height - 48) / (2 * halfHeight));
  const left = width / 2 - view.x * scale;
  const top = height / 2 + view.y * scale;
  return { scale, across: (row) => left + xs[row] * scale, down: (row) => top - ys[row] * scale };
}

const pointRadius = () => Math.min(6, clamp(30 / xs.length ** 0.32, 1, 6) * view.zoom ** 0.4);
const isShown = (row) => !colouring.hidden[colouring.codes[row]];

// Blending into pixels is many times quicker than a canvas path for each point.
function paintPoints() {
  const ratio = devicePixelRatio;
  const width = (canvas.width = Math.max(1, Math.round(canvas.clientWidth * ratio)));
  const height = (canvas.height = Math.max(1, Math.round(canvas.clientHeight * ratio)));
  const image = context.createImageData(width, height);
  const pixels = image.data.fill(255);
  const { across, down } = projection();
  const reach = pointRadius() * ratio + 0.5;
  const paint = (row, opacity) => {
    const x = across(row) * ratio - 0.5;
    const y = down(row) * ratio - 0.5;
    const [red, green, blue] = colouring.channels[colouring.codes[row]];
    for (let j = Math.max(0, Math.ceil(y - reach)); j < y + reach && j < height; j++) {
      for (let i = Math.max(0, Math.ceil(x - reach)); i < x + reach && i < width; i++) {
        const cover = opacity * Math.min(1, reach - Math.sqrt((i - x) * (i - x) + (j - y) * (j - y)));
        if (cover <= 0) continue;
        const at = 4 * (j * width + i);
        pixels[at] += cover * (red - pixels[at]);
        pixels[at + 1] += cover * (green - pixels[at + 1]);
        pixels[at + 2] += cover * (blue - pixels[at + 2]);
      }
    }
  };
  const missing = colouring.names.length - 1;
  const picking = highlighted !== null || found !== null;
  const isOnTop = (row) => {
    if (highlighted !== null) return colouring.codes[row] === highlighted;
    if (picked !== null) return row === picked;
    return found ? found.has(row) : colouring.codes[row] !== missing;
  };
  for (const row of shuffled) if (isShown(row) && !isOnTop(row)) paint(row, 0.85);
  if (picking) for (let at = 0; at < pixels.length; at++) pixels[at] = 208 + ((pixels[at] * 3) >> 4); // fade the rest
  for (const row of shuffled) if (isShown(row) && isOnTop(row)) paint(row, 0.85);
  return image;
}

function ringedRows() {
  if (picked !== null) return [picked].filter(isShown);
  return found && found.size <= MOST_RINGS ? [...found].filter(isShown) : [];
}

function draw() {
  frame = null;
  points ??= paintPoints();
  context.putImageData(points, 0, 0);
  const { across, down } = projection();
  const ringed = ringedRows();
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.lineWidth = 1.5;
  for (const row of hovered === null ? ringed : [...ringed, hovered]) {
    context.beginPath();
    context.arc(across(row), down(row), pointRadius() + 3, 0, 2 * Math.PI);
    context.stroke();
  }
}

function repaint() {
  points = null;
  hover(null);
  frame ??= requestAnimationFrame(draw);
}

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function nearestAmong(rows, x, y) {
  const { across, down } = projection();
  let nearest = null;
  let least = HOVER_REACH ** 2;
  for (const row of rows) {
    const squared = (across(row) - x) ** 2 + (down(row) - y) ** 2;
    if (squared < least && isShown(row)) [nearest, least] = [row, squared];
  }
  return nearest;
}

// A found row is drawn on top, so it is the one that the pointer means.
const nearestRow = (x, y) => nearestAmong(ringedRows(), x, y) ?? nearestAmong(xs.keys(), x, y);

function hover(row) {
  if (row === hovered) return;
  hovered = row;
  frame ??= requestAnimationFrame(draw);
  const tip = byId("tip");
  tip.hidden = row === null;
  if (row === null) return;
  const facts = colourings
    .filter((each) => !each.fromSheet || each === colouring)
    .map(({ title, names, codes }) => `${title}: ${names[codes[row]]}`);
  tip.replaceChildren(...[nameOf(row), ...facts].map((line) => element("div", line)));
  const { across, down } = projection();
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
  tip.style.left = beside(across(row), tip.offsetWidth, canvas.clientWidth);
  tip.style.top = beside(down(row), tip.offsetHeight, canvas.clientHeight);
}

// The middle of the view stays among the points, so the map cannot be pushed out of sight.
function centreOn(x, y) {
  view.x = clamp(x, -halfWidth, halfWidth);
  view.y = clamp(y, -halfHeight, halfHeight);
  repaint();
}

function pan(right, below) {
  const { scale } = projection();
  centreOn(view.x - right / scale, view.y + below / scale);
}

// The spot at (x, y) stays where it is.
function zoomAt(factor, x, y) {
  const before = projection().scale;
  view.zoom = clamp(view.zoom * factor, 1, 10000);
  const change = 1 / before - 1 / projection().scale;
  centreOn(view.x + (x - canvas.clientWidth / 2) * change, view.y - (y - canvas.clientHeight / 2) * change);
}

// Buttons and keys have no spot of their own, so they go toward the best match.
function zoom(factor) {
  const [target] = ringedRows();
  if (target !== undefined && factor > 1) centreOn(xs[target], ys[target]);
  zoomAt(factor, canvas.clientWidth / 2, canvas.clientHeight / 2);
}

function status() {
  const rows = found ? [...found] : shuffled;
  const shown = rows.filter(isShown).length;
  if (!found) return `${counted(shown)} of ${counted(xs.length)} rows shown`;
  const matches = `${counted(found.size)} of ${counted(xs.length)} rows match`;
  return shown === found.size ? matches : `${matches}; ${counted(found.size - shown)} hidden by the legend`;
}

function matchEntry(row) {
  const entry = element("button", "");
  const code = colouring.codes[row];
  const label = colouring.shortNames[code];
  entry.append(dotOf(code), element("span", nameOf(row)), element("small", isShown(row) ? label : `${label} (hidden)`));
  entry.setAttribute("aria-current", row === picked);
  entry.onclick = () => {
    picked = row;
    colouring.hidden[code] = false;
    if (view.zoom > 1) centreOn(xs[row], ys[row]);
    refresh();
    hover(row);
  };
  return entry;
}

function refresh() {
  for (const entry of byId("legend").querySelectorAll("button")) {
    entry.setAttribute("aria-pressed", !colouring.hidden[entry.value]);
  }
  const listed = [...(found ?? [])].slice(0, MOST_MATCHES_LISTED);
  byId("matches").replaceChildren(...listed.map(matchEntry));
  byId("shown").textContent = status();
  repaint();
}

function dotOf(code) {
  const dot = element("i", "");
  dot.style.background = colouring.colours[code];
  return dot;
}

function legendEntry(code) {
  const entry = Object.assign(element("button", ""), { value: code, title: colouring.names[code] });
  const size = element("small", counted(colouring.sizes[code]));
  entry.append(dotOf(code), element("span", colouring.shortNames[code]), size);
  const highlight = (chosen) => {
    highlighted = chosen;
    refresh();
  };
  entry.onpointerenter = () => highlight(colouring.hidden[code] ? null : code);
  entry.onpointerleave = () => highlight(null);
  entry.onclick = () => {
    colouring.hidden[code] = !colouring.hidden[code];
    highlight(null);
  };
  entry.ondblclick = () => {
    const wasAlone = colouring.hidden.every((hidden, other) => hidden === (other !== code));
    colouring.hidden = colouring.hidden.map((_, other) => !wasAlone && other !== code);
    highlight(null);
  };
  return entry;
}

function colourBy(index) {
  colouring = colourings[index];
  byId("colouring").selectedIndex = index;
  const { sizes } = colouring;
  const used = [...sizes.keys()].filter((code) => sizes[code]);
  const listed = [...used].sort((a, b) => sizes[b] - sizes[a]).slice(0, MOST_LEGEND_ENTRIES);
  byId("legend").replaceChildren(...listed.sort((a, b) => a - b).map(legendEntry));
  if (used.length > listed.length) byId("legend").append(element("p", `and ${counted(used.length - listed.length)} more`));
  refresh();
}

// Exact names come first, then names that begin with the text, then the rest. Shorter names are closer matches.
function find(text) {
  const wanted = text.trim();
  const lower = wanted.toLowerCase();
  const matches = [];
  for (let row = 0; wanted && row < xs.length; row++) {
    const name = nameOf(row);
    const at = name.toLowerCase().indexOf(lower);
    if (at >= 0) matches.push({ row, inexact: name !== wanted, inside: at > 0, length: name.length });
  }
  matches.sort((a, b) => a.inexact - b.inexact || a.inside - b.inside || a.length - b.length);
  found = wanted ? new Set(matches.map(({ row }) => row)) : null;
  const whole = matches.filter(({ length }) => length === wanted.length);
  const exact = whole.filter(({ inexact }) => !inexact);
  picked = [exact, whole, matches].find((rows) => rows.length === 1)?.[0].row ?? null;
  refresh();
}

let dragged = null;
canvas.onpointerdown = (event) => {
  hover(nearestRow(event.offsetX, event.offsetY)); // a finger cannot hover
  if (event.pointerType === "touch") return;
  canvas.setPointerCapture(event.pointerId);
  dragged = event;
};
canvas.onpointermove = (event) => {
  if (event.pointerType === "touch") return;
  if (!dragged) return hover(nearestRow(event.offsetX, event.offsetY));
  pan(event.clientX - dragged.clientX, event.clientY - dragged.clientY);
  dragged = event;
};
canvas.onlostpointercapture = () => (dragged = null);
canvas.onpointerleave = (event) => event.pointerType === "touch" || hover(null);

// Where the first two fingers are on the canvas, and how far apart.
function gripOf({ touches }) {
  if (!touches.length) return null;
  const [first, second = first] = touches;
  const box = canvas.getBoundingClientRect();
  return {
    x: (first.clientX + second.clientX) / 2 - box.left,
    y: (first.clientY + second.clientY) / 2 - box.top,
    span: Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY),
  };
}

let grip = null;
for (const type of ["touchstart", "touchend", "touchcancel"]) {
  canvas.addEventListener(type, (event) => (grip = gripOf(event)), { passive: true });
}
function moveFingers(event) {
  // While the whole map is in view, one finger scrolls the page.
  if (!event.cancelable || (event.touches.length === 1 && view.zoom <= 1)) return;
  event.preventDefault();
  const now = gripOf(event);
  if (now.span && grip.span) zoomAt(now.span / grip.span, grip.x, grip.y);
  if (view.zoom > 1) pan(now.x - grip.x, now.y - grip.y);
  else centreOn(HOME.x, HOME.y);
  grip = now;
}
canvas.addEventListener("touchmove", moveFingers, { passive: false });

canvas.ondblclick = (event) => zoomAt(2, event.offsetX, event.offsetY);
canvas.onwheel = (event) => {
  // Once the whole map is in view, scrolling down goes on to the rest of the page.
  if (event.deltaY > 0 && view.zoom <= 1) return;
  event.preventDefault();
  zoomAt(Math.exp(-clamp(event.deltaY, -120, 120) / 400), event.offsetX, event.offsetY);
};
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
  const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
  if (event.ctrlKey || event.metaKey || !(step || factor)) return;
  event.preventDefault();
  step ? pan(...step) : zoom(factor);
};
byId("zoom-in").onclick = () => zoom(1.5);
byId("zoom-out").onclick = () => zoom(1 / 1.5);
byId("reset").onclick = () => {
  Object.assign(view, HOME);
  for (const { hidden } of colourings) hidden.fill(false);
  find((byId("find").value = ""));
};
byId("find").oninput = (event) => find(event.target.value);
byId("colouring").append(...colourings.map(({ title }) => element("option", title)));
byId("colouring").onchange = (event) => colourBy(event.target.selectedIndex);
new ResizeObserver(repaint).observe(canvas);
colourBy(0);

// Paper gets the whole map. There is no next frame before printing, so it is drawn at once.
let onScreen = null;
addEventListener("beforeprint", () => {
  onScreen ??= { ...view };
  Object.assign(view, HOME);
  repaint();
  draw();
});
addEventListener("afterprint", () => {
  Object.assign(view, onScreen);
  onScreen = null;
  repaint();
});
