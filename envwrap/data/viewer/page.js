"use strict";
// A dataset's own text reaches the page only through textContent.
const byId = (id) => document.getElementById(id);
const { about, episodes } = JSON.parse(byId("data").textContent);
const scrubber = byId("scrubber");
const USUAL_FPS = 10;
let episode, images, timer = null;
const followers = {};

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function addShape(parent, tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return parent.appendChild(shape);
}

const short = (value) => String(Number(value.toPrecision(4)));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const color = (index) => `hsl(${(215 + index * 137.5) % 360} 65% 48%)`;
const lastRow = () => Math.max(episode.rows - 1, 0);

// Draws lines against the step, and returns the function that moves the cursor.
function plot(id, lines) {
  const home = byId(id).lastElementChild;
  byId(id).hidden = !lines.length;
  home.replaceChildren();
  const known = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  const high = known.reduce((a, b) => Math.max(a, b), known[0] ?? 0);
  const height = (value) => (high > low ? 95 - (90 * (value - low)) / (high - low) : 50).toFixed(2);
  const box = add(home, "div", "", "plot");
  const svg = addShape(box, "svg", { viewBox: `0 0 ${lastRow() || 1} 100`, preserveAspectRatio: "none" });
  add(box, "span", short(high), "high");
  add(box, "span", short(low), "low");
  const legend = add(home, "div", "", "values");
  const labels = lines.map(({ values }, index) => {
    // A stretch begins with a dot, so that a lone value shows.
    const point = (value, step) =>
      (values[step - 1] ?? null) === null ? `M${step} ${height(value)}h0` : `L${step} ${height(value)}`;
    const d = values.map((value, step) => (value === null ? "" : point(value, step))).join("");
    addShape(svg, "path", { d, stroke: color(index) });
    const label = add(legend, "span");
    label.style.borderColor = color(index);
    return label;
  });
  const cursor = addShape(svg, "line", { y1: 0, y2: 100, class: "cursor" });
  box.onpointerdown = box.onpointermove = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    if (event.buttons) show(Math.round(((event.clientX - left) / width) * lastRow()));
  };
  return (step) => {
    cursor.setAttribute("x1", step);
    cursor.setAttribute("x2", step);
    lines.forEach(({ name, values }, index) => {
      const value = values[step];
      labels[index].textContent = `${name} ${value === undefined ? "none" : value === null ? "not finite" : value}`;
    });
  };
}

function show(wanted) {
  const step = Math.min(Math.max(wanted, 0), lastRow());
  scrubber.value = step;
  byId("step").textContent = step < episode.steps ? `Step ${step} of ${episode.steps}` : "Final observation";
  byId("instruction").textContent = episode.instructions.findLast(([from]) => from <= step)?.[1] ?? "";
  episode.cameras.forEach(([, frames], index) => {
    images[index].style.visibility = step < frames.length ? "visible" : "hidden";
    if (step < frames.length) images[index].src = `data:image/jpeg;base64,${frames[step]}`;
  });
  for (const follow of Object.values(followers)) follow(step);
}

function plotState() {
  followers.states = plot("states", episode.states[byId("key").selectedIndex]?.[1] ?? []);
}

function choose(index) {
  pause();
  episode = episodes[index];
  [...byId("episodes").rows].forEach((row, at) => row.setAttribute("aria-selected", at === index));
  byId("title").textContent = `Episode ${episode.number}`;
  byId("facts").textContent = [
    counted(episode.steps, "step"),
    episode.return === null ? "no rewards" : `return ${episode.return}`,
    episode.ending === "unknown" ? "ending not recorded" : episode.ending,
    ...(episode.cameras.length ? [] : ["no frames"]),
  ].join(", ");
  byId("frames").replaceChildren();
  images = episode.cameras.map(([name]) => {
    const figure = add(byId("frames"), "figure");
    const image = Object.assign(add(figure, "img"), { alt: name });
    add(figure, "figcaption", name);
    return image;
  });
  const key = byId("key").selectedIndex;
  byId("key").replaceChildren(...episode.states.map(([name], at) => new Option(name, at, false, at === key)));
  scrubber.max = lastRow();
  followers.rewards = plot("rewards", episode.rewards);
  followers.actions = plot("actions", episode.actions);
  plotState();
  show(0);
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  if (scrubber.valueAsNumber === lastRow()) show(0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => {
    show(scrubber.valueAsNumber + 1);
    if (scrubber.valueAsNumber === lastRow()) pause();
  }, 1000 / (Number(episode.fps) || USUAL_FPS));
}

document.title = byId("name").textContent = about.name;
byId("about").textContent = `${about.format}, ${counted(about.total, "episode")}`;
for (const note of about.notes) add(byId("notes"), "li", note);
episodes.forEach(({ number, steps, return: total, success }, index) => {
  const row = Object.assign(add(byId("episodes"), "tr"), { tabIndex: 0, onclick: () => choose(index) });
  row.onkeydown = (event) => event.key === "Enter" && choose(index);
  for (const text of [number, steps, total ?? "", success === null ? "" : success ? "yes" : "no"]) add(row, "td", text);
});
scrubber.oninput = () => show(scrubber.valueAsNumber);
byId("play").onclick = () => (timer === null ? play() : pause());
byId("key").onchange = () => {
  plotState();
  show(scrubber.valueAsNumber);
};
document.onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && !event.target.matches("input, select")) show(scrubber.valueAsNumber + move);
};
choose(0);
