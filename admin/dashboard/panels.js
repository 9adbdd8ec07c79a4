// The figures, the three lists and the state of the log.

const sum = (values) => values.reduce((total, value) => total + value, 0);

function drawFigures(summary) {
  const refused = sum(summary.refused);
  const figure = (name, value, tone = "") => el("div", "", el("dt", "", name), el("dd", tone, value));
  byId("figures").replaceChildren(
    figure("Allowed", count(sum(summary.allowed))),
    figure("Refused", count(refused), refused ? "bad" : ""),
    figure("Echoes scrubbed", count(summary.scrubbed)),
    figure("Sent", size(summary.bytes_up)),
    figure("Received", size(summary.bytes_down)),
    figure("Tokens", count(summary.tokens)),
    figure("Model spend", dollars(summary.usd)),
  );
}

function listRow(action, ...cells) {
  const button = el("button", "", ...cells);
  button.onclick = action;
  return el("li", "", button);
}

function drawList(id, rows, whenEmpty, hasMore) {
  const note = rows.length === 0 ? whenEmpty : hasMore ? "The log has more." : null;
  refill(byId(id), note ? [...rows, el("li", "empty", note)] : rows, "button");
}

async function showLastRefusal(row) {
  const filter = { since: row.last, sandbox: row.sandbox, event: row.event, denied: "true" };
  const until = new Date(Date.parse(row.last) + 1).toISOString();
  const lines = (await (await api("audit", { ...filter, until })).text()).split("\n");
  const isLikeRow = (record) =>
    ["reason", "host", "address", "program"].every((key) => !row[key] || record[key] === row[key]);
  const record = lines.filter(Boolean).map((line) => JSON.parse(line)).findLast(isLikeRow);
  if (record) showRecord(record);
}

function drawRefusals(summary) {
  const row = (each) => listRow(
    () => showLastRefusal(each),
    el("span", "mono", each.host ?? each.address ?? each.program ?? "unreadable request"),
    el("span", "bad", count(each.count)),
    el("span", "quiet", `${each.reason ?? each.event} · ${each.sandbox}`),
    el("span", "quiet", moment(each.last)),
  );
  drawList("refusals", summary.refusals.map(row), "Nothing was refused.", summary.more_refusals);
}

function drawSecrets(summary) {
  const row = (each) => listRow(
    () => searchFor(`${each.secret} ${each.host}`),
    el("span", "mono", each.secret),
    el("span", "", count(each.count)),
    el("span", "quiet", `${each.sandbox} → ${each.host}`),
    el("span", "quiet", moment(each.last)),
  );
  drawList("secrets", summary.secrets.map(row), "No secret was used.", summary.more_secrets);
}

function meter(spent, limit, format, per) {
  if (limit === undefined || spent === undefined) return [];
  const share = limit ? spent / limit : 1;
  const fill = el("i", "");
  fill.style.width = `${Math.min(100, 100 * share)}%`;
  const tone = share >= 0.95 ? "bad" : share >= 0.8 ? "warn" : "";
  const period = { total: "in all", day: "today" }[per] ?? `this ${per}`;
  return [el("div", "", el("div", `meter ${tone}`, fill), el("div", "quiet", `${format(spent, limit)} ${period}`))];
}

function budgetMeters({ usd, tokens, spent_usd: spentUsd, spent_tokens: spentTokens, per }) {
  return [
    ...meter(spentUsd, usd, (a, b) => `${dollars(a)} of ${dollars(b)}`, per),
    ...meter(spentTokens, tokens, (a, b) => `${count(a)} of ${count(b)} tokens`, per),
  ];
}

function drawSandboxes(sandboxes) {
  const tones = { active: "good", idle: "quiet", suspended: "bad" };
  const row = (each) => listRow(
    () => showDetail(each.name, fieldList(each)),
    el("span", "", each.name),
    el("span", `dot ${tones[each.state]}`, each.state),
    ...(each.budgets ?? []).flatMap(budgetMeters),
  );
  drawList("sandboxes", sandboxes.map(row), "There is no sandbox.");
  const choice = byId("sandbox");
  const known = new Set([...choice.options].map((option) => option.value));
  for (const { name } of sandboxes) if (!known.has(name)) choice.add(new Option(name, name));
}

async function checkChain() {
  const report = await apiJson("audit/verify");
  const verdict = report.ok ? `Log verified · ${plural(report.records, "record")}` : "Log is broken";
  setPill("chain", report.ok ? "good" : "bad", verdict);
  return report;
}

byId("chain").onclick = async () => {
  showDetail("The log", el("p", "quiet", "Checking every hash and signature…"));
  const { faults, warnings, ok, ...totals } = await checkChain();
  const finding = (tone) => (each) => el("p", tone, `${each.chain ?? ""} ${each.message}`);
  showDetail(
    "The log",
    el("p", ok ? "good" : "bad", ok ? "Every hash and signature holds." : "The log was changed."),
    ...faults.map(finding("bad")),
    ...warnings.map(finding("warn")),
    fieldList(totals),
    el("p", "quiet", "This check uses the gateway's own key. To prove the log against a key and " +
      "checkpoints kept elsewhere, run postern audit verify --key FILE --anchor FILE."),
  );
};
