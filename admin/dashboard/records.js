// The live table, and one record's details.

const ROWS_KEPT = 2000;
const ROWS_SHOWN = 200;
const EVENTS = "request,response,dns,packet,exec,policy,admin,preflight,runtime";
const activity = { rows: new Map(), isPaused: false, isStale: false, stream: null };

const isRefused = (record) => record.verdict === "deny";

function describe(record) {
  const port = record.port && record.port !== 443 ? `:${record.port}` : "";
  switch (record.event) {
    case "request":
      return [record.method ?? "", `${record.host ?? ""}${port}${record.path ?? ""}`];
    case "dns":
    case "lookup":
      return ["DNS", record.host ?? "further lookups"];
    case "packet":
      return [(record.protocol ?? "IP").toUpperCase(), `${record.address ?? "further packets"}${port}`];
    case "exec":
      return ["RUN", (record.argv ?? [record.program]).join(" ")];
    default:
      return [record.event.toUpperCase(), record.action ?? record.runtime ?? ""];
  }
}

function urlOf(record) {
  const host = record.host.includes(":") ? `[${record.host}]` : record.host;
  return `${record.protocol === "http" ? "http" : "https"}://${host}:${record.port ?? 443}${record.path ?? "/"}`;
}

async function adviceFor(record) {
  const { sandbox, method = "CONNECT", address, program, model } = record;
  const body = JSON.stringify({ sandbox, method, url: urlOf(record), address, program, model });
  const answer = await apiJson("why", {}, { method: "POST", body });
  if (answer.add) return [el("h3", "", "To allow it, add to the policy"), el("pre", "", answer.add)];
  if (answer.verdict !== "allow") return [];
  return [el("p", "quiet", "The network rules, as they are now, do not stop this request.")];
}

async function showRecord(record) {
  const { v, prev, message, response, ...fields } = record;
  const advice = el("div", "");
  const parts = [advice, el("h3", "", "Record"), fieldList(fields)];
  if (message) parts.unshift(el("p", isRefused(record) ? "bad" : "", message));
  if (response) {
    const own = Object.entries(response).filter(([name]) => name === "time" || !(name in record));
    parts.push(el("h3", "", "Response"), fieldList(Object.fromEntries(own)));
  }
  showDetail(describe(record).join(" "), ...parts);
  if (!isRefused(record) || !record.host) return;
  const explained = await adviceFor(record).catch((error) => [el("p", "quiet", error.message)]);
  advice.replaceChildren(...explained);
}

function cellsOf(record) {
  const [verb, target] = describe(record);
  const { status, bytes_down: bytes, duration_ms: ms } = record.response ?? {};
  const verdict = isRefused(record) ? ["bad", "refused"] : record.verdict ? ["good", "allowed"] : ["quiet", "noted"];
  const note = isRefused(record) ? record.reason : [...(record.secrets ?? []), record.model].filter(Boolean).join(", ");
  return [
    el("td", "quiet", moment(record.time)),
    el("td", "", record.sandbox),
    el("td", `dot ${verdict[0]}`, verdict[1]),
    el("td", "mono what", el("span", "quiet", `${verb} `), target),
    el("td", `mono ${isRefused(record) ? "bad" : ""}`, note),
    el("td", `number ${status >= 400 ? "warn" : ""}`, status || null),
    el("td", "number quiet", bytes === undefined ? null : size(bytes)),
    el("td", "number quiet", ms === undefined ? null : duration(ms)),
  ];
}

// A row's element lasts as long as its record, so focus and clicks survive a redraw.
function rowFor(row) {
  if (!row.node) {
    row.node = el("tr", "");
    row.node.onclick = () => showRecord(row.record);
  }
  if (!row.isDrawn) row.node.replaceChildren(...cellsOf(row.record));
  row.isDrawn = true;
  return row.node;
}

function drawRecords() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = [...activity.rows.values()].reverse()
    .filter((row) => words.every((word) => row.text.includes(word))).slice(0, ROWS_SHOWN).map(rowFor);
  const table = byId("records");
  const wanted = new Set(rows);
  for (const node of [...table.children]) if (!wanted.has(node)) node.remove();
  rows.forEach((node, i) => table.children[i] === node || table.insertBefore(node, table.children[i] ?? null));
  const entry = wanted.has(document.activeElement) ? document.activeElement : rows[0];
  for (const node of rows) node.tabIndex = node === entry ? 0 : -1;
  byId("no-records").hidden = rows.length > 0;
  byId("no-records").textContent = words.length
    ? "No recent record matches." : "Nothing yet. Requests appear here as they happen.";
  activity.isStale = false;
}

function takeRecord(record) {
  const key = `${record.chain} ${record.sandbox} ${record.id ?? record.seq}`;
  const row = activity.rows.get(key);
  if (record.event !== "response") {
    const { v, chain, seq, time, prev, message, ...searched } = record;
    activity.rows.set(key, { record, text: Object.values(searched).join(" ").toLowerCase() });
  } else if (row) {
    row.record.response = record;
    row.isDrawn = false;
  }
  if (activity.rows.size > ROWS_KEPT) activity.rows.delete(activity.rows.keys().next().value);
  activity.isStale = true;
}

// EventSource cannot send the token, so the stream is read by hand.
async function followRecords(onLive) {
  activity.stream?.abort();
  activity.stream = new AbortController();
  const filter = { event: EVENTS, limit: 1000, sandbox: byId("sandbox").value, denied: byId("only-refused").checked };
  const response = await api("events", filter, { signal: activity.stream.signal });
  activity.rows.clear();
  activity.isStale = true;
  onLive();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) takeRecord(JSON.parse(line.slice(6)));
  }
  throw new Error("the stream ended");
}

function searchFor(text) {
  byId("search").value = text;
  byId("search").focus();
  drawRecords();
}

byId("search").oninput = drawRecords;
byId("pause").onclick = () => {
  activity.isPaused = !activity.isPaused;
  byId("pause").ariaPressed = activity.isPaused;
};
byId("records").onkeydown = (event) => {
  const row = event.target;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (event.key === "Enter" || event.key === " ") row.click();
  else if (next) next.focus();
  else return;
  event.preventDefault();
};
setInterval(() => activity.isStale && !activity.isPaused && drawRecords(), 200);
