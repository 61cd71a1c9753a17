// Two methods side by side in 3D, under one camera.
const scenes = {};
const views = [...document.querySelectorAll(".view")], choosers = [...document.querySelectorAll(".shown")];
const WRONG = [215, 30, 30], RIGHT = [190, 195, 200], NONE = [30, 30, 30], UNSCORED = [238, 238, 238];
let camera = null;

const unpacked = (text, Kind) => new Kind(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const rgb = (colour) => `rgb(${[...colour]})`;

async function loaded(script) {
  if (!scenes[script]) {
    await new Promise((onload, onerror) => document.head.append(Object.assign(document.createElement("script"), { src: script, onload, onerror })));
  }
  const { points, colours, truth, prediction, names, palette } = scenes[script], places = unpacked(points, Float32Array);
  const [x, y, z] = [0, 1, 2].map((axis) => places.filter((_, index) => index % 3 === axis));
  return { x, y, z, names, palette, colours: unpacked(colours, Uint8Array), truth: unpacked(truth, Int16Array), prediction: unpacked(prediction, Int16Array) };
}

function colourOf(scene, layer, i) {
  if (layer === "colour") return scene.colours.subarray(3 * i, 3 * i + 3);
  if (layer !== "errors") return scene.palette[scene[layer][i]] ?? NONE;
  return scene.truth[i] < 0 ? UNSCORED : scene.truth[i] === scene.prediction[i] ? RIGHT : WRONG;
}

// From across the scene's longest direction, so that a street shows its fronts.
function firstCamera({ x, y }) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const [meanX, meanY] = [mean(x), mean(y)];
  const angle = Math.atan2(2 * mean(x.map((value, i) => (value - meanX) * (y[i] - meanY))), mean(x.map((value, i) => (value - meanX) ** 2 - (y[i] - meanY) ** 2))) / 2;
  return { eye: { x: 1.05 * Math.sin(angle), y: -1.05 * Math.cos(angle), z: 0.35 } };
}

function showLegend(scene, layer) {
  const classes = [...scene.names.map((name, label) => [name, scene.palette[label]]), ["no class", NONE]];
  const entries = { colour: [], errors: [["wrong", WRONG], ["right", RIGHT], ["not scored", UNSCORED]] }[layer] ?? classes;
  byId("legend").replaceChildren(
    ...entries.map(([name, colour]) => {
      const entry = document.createElement("span"), swatch = document.createElement("i");
      swatch.style.background = rgb(colour);
      entry.append(swatch, name);
      return entry;
    }),
  );
}

async function show(side) {
  const scene = await loaded(data.scenes[choosers[side].selectedIndex].script), { x, y, z } = scene;
  const layer = document.querySelector("[name=layer]:checked").value, hidden = { visible: false };
  const marker = { size: 1.6, color: Array.from(x, (_, i) => rgb(colourOf(scene, layer, i))) };
  const extents = [x, y, z].map((values) => Math.max(...values) - Math.min(...values) || 1);
  const [width, depth, height] = extents.map((extent) => (1.25 * extent) / Math.max(...extents));
  camera ??= firstCamera(scene);
  const layout = {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    scene: { camera, aspectmode: "manual", aspectratio: { x: width, y: depth, z: height }, xaxis: hidden, yaxis: hidden, zaxis: hidden, hovermode: false },
  };
  const isNew = !views[side].data;
  await Plotly.react(views[side], [{ type: "scatter3d", mode: "markers", x, y, z, marker, hoverinfo: "skip" }], layout, { ...PLOT_OPTIONS, displayModeBar: false });
  showLegend(scene, layer);
  views[side].dataset.layer = layer;
  if (isNew) views[side].on("plotly_relayout", (change) => follow(1 - side, change["scene.camera"]));
}

function follow(side, moved) {
  if (!moved || JSON.stringify(moved) === JSON.stringify(camera)) return;
  camera = moved;
  Plotly.relayout(views[side], { "scene.camera": moved });
}

choosers.forEach((chooser, side) => chooser.addEventListener("input", () => show(side)));
byId("layers").addEventListener("input", () => [0, 1].forEach(show));
// Drawn only once it is scrolled to, since it is slow to start.
new IntersectionObserver((entries, observer) => {
  if (!entries.some((entry) => entry.isIntersecting)) return;
  observer.disconnect();
  [0, 1].forEach(show);
}).observe(views[0]);
