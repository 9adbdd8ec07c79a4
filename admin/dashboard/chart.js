// Traffic over time: a stacked bar for each bucket, read by pointer or by the arrow keys.

const chart = { summary: null, chosen: null };

function bar(kind, value, top) {
  const part = el("div", kind);
  part.style.height = value ? `max(2px, ${(100 * value) / top}%)` : "0";
  return part;
}

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((step) => step * magnitude).find((top) => top >= value);
}

function chooseBucket(index) {
  if (!chart.summary) return;
  const { allowed, refused, start, bucket_seconds: seconds } = chart.summary;
  chart.chosen = index === null ? null : Math.max(0, Math.min(allowed.length - 1, index));
  const at = chart.chosen;
  [...byId("chart").children].forEach((each, i) => each.classList.toggle("chosen", i === at));
  const span = seconds < 60 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  byId("chart-reading").textContent = at === null
    ? `Requests per ${span}; refusals in red`
    : `${moment(Date.parse(start) + at * seconds * 1000)}: ` +
      `${count(allowed[at])} allowed, ${count(refused[at])} refused`;
}

function drawChart(summary) {
  const { allowed, refused } = summary;
  const top = roundUp(Math.max(4, ...allowed.map((value, i) => value + refused[i])));
  const column = (value, i) => {
    const node = el("div", "", bar("refused", refused[i], top), bar("allowed", value, top));
    node.onpointerenter = () => chooseBucket(i);
    return node;
  };
  chart.summary = summary;
  byId("chart").replaceChildren(...allowed.map(column));
  byId("chart").dataset.top = count(top);
  byId("chart").ariaLabel = "Requests over time. The arrow keys read each bar.";
  byId("chart-start").textContent = moment(summary.start);
  chooseBucket(chart.chosen);
}

byId("chart").onpointerleave = () => chooseBucket(null);
byId("chart").onblur = () => chooseBucket(null);
byId("chart").onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) chooseBucket(chart.chosen === null ? Infinity : chart.chosen + step);
};
