// The plot and the table of a board.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PLOT_OPTIONS = { responsive: true, displaylogo: false, showSendToCloud: false };
const FRONT = "#c2410c", OTHER = "#475569", MOST_BARS = 60, MOST_NAMES = 20;

// Plotly reads markup in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const seconds = (row) => Math.max(row.seconds, 1e-4);
const body = byId("rows").tBodies[0];
data.rows.forEach((row, index) => (row.line = body.rows[index]));

function isWanted(row) {
  const within = byId("within").valueAsNumber;
  return (
    row.label.toLowerCase().includes(byId("name").value.trim().toLowerCase()) &&
    (Number.isNaN(within) || (row.seconds !== null && row.seconds <= within)) &&
    (row.front || !byId("front").checked)
  );
}

function trace(name, rows, marker, withBars) {
  const reach = (end, sign) => rows.map((row) => (row.interval ? sign * (row.interval[end] - row.score) : 0));
  return {
    name, marker: { size: 9, ...marker }, mode: "markers",
    x: rows.map(seconds), y: rows.map((row) => row.score),
    text: rows.map((row) => plain(row.label)), customdata: rows.map((row) => row.page),
    hovertemplate: `%{text}<br>%{y:.${data.digits}f} in %{x:.3~g} s<extra></extra>`,
    error_y: { visible: withBars, array: reach(1, 1), arrayminus: reach(0, -1), color: "#cbd5e1", thickness: 1.5, width: 0 },
  };
}

// The front's names, less those that would be drawn over another.
function pointNames(front, rows) {
  const place = (values, value, size) => (size * (value - Math.min(...values))) / (Math.max(...values) - Math.min(...values) || 1);
  const xs = rows.map((row) => Math.log10(seconds(row))), ys = rows.map((row) => row.score), taken = [];
  return [...front.toReversed(), ...rows.filter((row) => !row.front)].slice(0, MOST_NAMES).flatMap((row) => {
    const text = row.label.length > 28 ? row.label.slice(0, 27) + "…" : row.label, width = 7 * text.length;
    const room = byId("plot").clientWidth - 120, x = place(xs, Math.log10(seconds(row)), room), y = place(ys, row.score, 220);
    const toLeft = x + width > room, left = toLeft ? x - width : x;
    if (taken.some((box) => Math.abs(box.y - y) < 14 && left < box.left + box.width && box.left < left + width)) return [];
    taken.push({ left, y, width });
    return {
      x: Math.log10(seconds(row)), y: row.score, text: plain(text), showarrow: false, font: { color: row.front ? FRONT : OTHER },
      xanchor: toLeft ? "right" : "left", xshift: toLeft ? -5 : 5, yshift: 9,
    };
  });
}

function draw() {
  for (const row of data.rows) row.line.hidden = !isWanted(row);
  const rows = data.rows.filter((row) => isWanted(row) && row.seconds !== null && row.machine === byId("machine").value);
  const front = rows.filter((row) => row.front).sort((a, b) => a.seconds - b.seconds), bars = rows.length <= MOST_BARS;
  const traces = [
    { ...trace("Pareto front", front, { color: FRONT }, bars), mode: "lines+markers", line: { shape: "hv", width: 1.5 } },
    trace("behind the front", rows.filter((row) => row.ranked && !row.front), { color: OTHER }, bars),
    trace("time not ranked", rows.filter((row) => !row.ranked), { color: OTHER, symbol: "circle-open" }, bars),
  ];
  const layout = {
    margin: { l: 60, r: 15, t: 30, b: 50 }, hovermode: "closest", annotations: pointNames(front, rows), showlegend: true,
    legend: { orientation: "h", y: -0.2 }, font: { family: "system-ui, sans-serif" }, dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { type: "log", title: { text: "test time in seconds (less is better)" }, minorloglabels: "complete" },
    yaxis: { title: { text: plain(data.axis) }, zeroline: false },
  };
  return Plotly.react("plot", traces, layout, PLOT_OPTIONS);
}

function sortBy(heading) {
  const sign = heading.ariaSort === "descending" || (!heading.ariaSort && heading.cellIndex === 0) ? 1 : -1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...body.rows].map((line) => {
    const text = line.cells[heading.cellIndex].textContent;
    return { line, text, value: heading.cellIndex ? parseFloat(text.replace("(", "")) : NaN };
  });
  // Empty cells go last, whichever the direction.
  keyed.sort((a, b) => !a.text - !b.text || sign * (a.value - b.value || a.text.localeCompare(b.text)));
  for (const { line } of keyed) body.append(line);
}

for (const heading of byId("rows").tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
for (const id of ["name", "within", "front", "machine"]) byId(id).addEventListener("input", draw);
byId("machine").value = data.rows.find((row) => row.machine)?.machine ?? "";
draw().then((plot) => plot.on("plotly_click", (event) => (location.href = event.points[0].customdata)));
