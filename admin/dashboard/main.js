// Signing in, the theme, and keeping everything fresh.

const timers = {};

function stopAll() {
  for (const name of Object.keys(timers)) {
    clearTimeout(timers[name].timeout);
    delete timers[name];
  }
  activity.stream?.abort();
}

function signOut(problem) {
  stopAll();
  sessionStorage.removeItem("token");
  byId("detail").close();
  byId("app").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").focus();
}

// Runs `work` again and again. A long log is slow to read, so slow work is given a longer rest.
async function keepFresh(name, work, restMs, restFactor = 10) {
  clearTimeout(timers[name]?.timeout);
  const run = (timers[name] = {});
  const began = Date.now();
  const isCurrent = () => timers[name] === run;
  try {
    if (!document.hidden || name === "records") await work(isCurrent);
  } catch (error) {
    if (!isCurrent()) return;
    if (error instanceof SignedOut) return signOut("The gateway did not accept that token.");
    if (name === "records") setPill("connection", "bad", "Reconnecting");
  }
  const rest = Math.max(restMs, restFactor * (Date.now() - began));
  if (isCurrent()) run.timeout = setTimeout(() => keepFresh(name, work, restMs, restFactor), rest);
}

async function drawPanels(isCurrent) {
  const filter = { since: byId("range").value, sandbox: byId("sandbox").value };
  const [summary, { sandboxes }] = await Promise.all([apiJson("summary", filter), apiJson("sandboxes")]);
  if (!isCurrent()) return;
  for (const draw of [drawFigures, drawChart, drawRefusals, drawSecrets]) draw(summary);
  drawSandboxes(sandboxes);
}

const refreshPanels = () => keepFresh("panels", drawPanels, 2000);
const refreshChain = () => keepFresh("chain", checkChain, 15000, 50);
const refreshRecords = () =>
  keepFresh("records", () => followRecords(() => setPill("connection", "good", "Live")), 1000, 0);

function signIn(token) {
  sessionStorage.setItem("token", token);
  byId("token").value = "";
  byId("sign-in").hidden = true;
  byId("app").hidden = false;
  refreshPanels();
  refreshRecords();
  refreshChain();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
}

prefersDark.onchange = applyTheme;
byId("theme").onclick = () => {
  localStorage.setItem("theme", byId("theme").textContent.toLowerCase());
  applyTheme();
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim());
};
byId("sign-out").onclick = () => signOut("");
byId("range").onchange = refreshPanels;
byId("only-refused").onchange = refreshRecords;
byId("sandbox").onchange = () => {
  refreshPanels();
  refreshRecords();
};
byId("close-detail").onclick = () => byId("detail").close();
document.onvisibilitychange = () => byId("app").hidden || refreshPanels();
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input") || byId("detail").open) return;
  event.preventDefault();
  byId("search").focus();
};

applyTheme();
if (sessionStorage.getItem("token")) signIn(sessionStorage.getItem("token"));
else signOut("");
