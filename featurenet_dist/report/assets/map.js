// The interactive map. Users' text reaches the page only through textContent.
"use strict";

const MOST_LEGEND_ENTRIES = 1000;
const MOST_RINGS = 300;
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
let found = null; // the rows that match the search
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
    return found ? found.has(row) : colouring.codes[row] !== missing;
  };
  for (const row of shuffled) if (isShown(row) && !isOnTop(row)) paint(row, 0.85);
  if (picking) for (let at = 0; at < pixels.length; at++) pixels[at] = 208 + ((pixels[at] * 3) >> 4); // fade the rest
  for (const row of shuffled) if (isShown(row) && isOnTop(row)) paint(row, 0.85);
  return image;
}

function draw() {
  frame = null;
  points ??= paintPoints();
  context.putImageData(points, 0, 0);
  const { across, down } = projection();
  const ringed = found && found.size <= MOST_RINGS ? [...found].filter(isShown) : [];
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

function nearestRow(x, y) {
  const { across, down } = projection();
  let nearest = null;
  let least = HOVER_REACH ** 2;
  for (let row = 0; row < xs.length; row++) {
    const squared = (across(row) - x) ** 2 + (down(row) - y) ** 2;
    if (squared < least && isShown(row)) [nearest, least] = [row, squared];
  }
  return nearest;
}

function hover(row) {
  if (row === hovered) return;
  hovered = row;
  frame ??= requestAnimationFrame(draw);
  const tip = byId("tip");
  tip.hidden = row === null;
  if (row === null) return;
  const facts = colourings.map(({ title, names, codes }) => `${title}: ${names[codes[row]]}`);
  tip.replaceChildren(...[nameOf(row), ...facts].map((line) => element("div", line)));
  const { across, down } = projection();
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
  tip.style.left = beside(across(row), tip.offsetWidth, canvas.clientWidth);
  tip.style.top = beside(down(row), tip.offsetHeight, canvas.clientHeight);
}

function pan(right, below) {
  const { scale } = projection();
  view.x -= right / scale;
  view.y += below / scale;
  repaint();
}

// The spot at (x, y) stays where it is.
function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const [right, below] = [x - canvas.clientWidth / 2, y - canvas.clientHeight / 2];
  pan(-right, -below);
  view.zoom = clamp(view.zoom * factor, 1, 10000);
  pan(right, below);
}

function refresh() {
  for (const entry of byId("legend").querySelectorAll("button")) {
    entry.setAttribute("aria-pressed", !colouring.hidden[entry.value]);
  }
  const shown = (found ? [...found] : shuffled).filter(isShown).length;
  byId("shown").textContent = `${counted(shown)} of ${counted(xs.length)} rows ${found ? "match" : "shown"}`;
  repaint();
}

function legendEntry(code) {
  const entry = Object.assign(element("button", ""), { value: code, title: colouring.names[code] });
  const dot = element("i", "");
  dot.style.background = colouring.colours[code];
  entry.append(dot, element("span", colouring.names[code]), element("small", counted(colouring.sizes[code])));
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
  const { sizes } = colouring;
  const used = [...sizes.keys()].filter((code) => sizes[code]);
  const listed = [...used].sort((a, b) => sizes[b] - sizes[a]).slice(0, MOST_LEGEND_ENTRIES);
  byId("legend").replaceChildren(...listed.sort((a, b) => a - b).map(legendEntry));
  if (used.length > listed.length) byId("legend").append(element("p", `and ${counted(used.length - listed.length)} more`));
  refresh();
}

function find(text) {
  const wanted = text.trim().toLowerCase();
  found = wanted ? new Set(shuffled.filter((row) => nameOf(row).toLowerCase().includes(wanted))) : null;
  refresh();
}

let dragged = null;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  dragged = event;
  hover(nearestRow(event.offsetX, event.offsetY)); // a finger cannot hover
};
canvas.onpointermove = (event) => {
  if (!dragged) return hover(nearestRow(event.offsetX, event.offsetY));
  if (event.pointerId !== dragged.pointerId) return;
  pan(event.clientX - dragged.clientX, event.clientY - dragged.clientY);
  dragged = event;
};
canvas.onlostpointercapture = () => (dragged = null);
canvas.onpointerleave = (event) => event.pointerType === "touch" || hover(null);
canvas.ondblclick = (event) => zoom(2, event.offsetX, event.offsetY);
canvas.onwheel = (event) => {
  // Once the whole map is in view, scrolling down goes on to the rest of the page.
  if (event.deltaY > 0 && view.zoom <= 1) return;
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY, -120, 120) / 400), event.offsetX, event.offsetY);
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
  colouring.hidden.fill(false);
  find((byId("find").value = ""));
};
byId("find").oninput = (event) => find(event.target.value);
byId("colouring").append(...colourings.map(({ title }) => element("option", title)));
byId("colouring").onchange = (event) => colourBy(event.target.selectedIndex);
new ResizeObserver(repaint).observe(canvas);
colourBy(0);
