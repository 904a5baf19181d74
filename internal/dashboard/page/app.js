
const refreshEvery = 3000;
let data, timer, round = 0, away = false, failure = "";

class Unauthorized extends Error {}

async function api(path, body) {
  const token = sessionStorage.getItem("sooner-token");
  const response = await fetch(path, {
    headers: token ? {Authorization: `Bearer ${token}`} : {}, cache: "no-store",
    ...body && {method: "POST", body: JSON.stringify(body)},
  });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error?.message ?? response.statusText);
  return response.json();
}

// refresh reads everything again. A routine one leaves alone what the reader is pointing at or has
// selected, so that a row does not move from under a click.
async function refresh(routine) {
  clearTimeout(timer);
  const mine = ++round;
  try {
    if (!routine || !document.hidden) {
      const [stats, history, decisions, semantic] = await Promise.all([
        "stats", `history?last=${view.period}`, `decisions?limit=15&only=${view.only === "all" ? "" : view.only}`, "decisions?limit=100&only=semantic",
      ].map(path => api(path)));
      if (mine !== round) return;
      const busy = id => routine && data && ($(id).matches(":hover") || !getSelection().isCollapsed && $(id).contains(getSelection().anchorNode));
      // A decision that is open stays, however many have come since.
      const kept = routine && data ? data.decisions.filter(d => opened.has(d.id) && !decisions.some(fresh => fresh.id === d.id)) : [];
      const hold = {decisions: busy("decisions"), review: busy("review")};
      data = {stats, history, decisions: hold.decisions ? data.decisions : [...decisions, ...kept], semantic: hold.review ? data.semantic : distinct(semantic)};
      away = false;
      draw(hold);
    }
  } catch (error) {
    if (mine !== round) return;
    if (error instanceof Unauthorized) return askForToken();
    away = true;
    drawFrame();
  }
  timer = setTimeout(refresh, refreshEvery, true);
}

// distinct keeps one hit of each pair of questions, since a verdict holds for the pair.
function distinct(hits) {
  const pairs = Map.groupBy(hits, d => d.question ? JSON.stringify([d.question, d.nearest].sort()) : d.id);
  return [...pairs.values()].map(same => same.find(d => "right" in d) ?? same[0]).slice(0, 8);
}

async function mark(d, right) {
  try {
    await api("feedback", {id: d.id, right});
    [d.right, failure] = [right, ""];
  } catch (error) {
    failure = t("notMarked", error.message);
  }
  draw();
}

function choose(setting, option) {
  view[setting] = option;
  localStorage.setItem("sooner-view", JSON.stringify(view));
  if (!$("entrance").hidden) return askForToken();
  draw();
  if (setting === "period" || setting === "only") refresh();
}

function drawFrame() {
  document.documentElement.lang = view.language === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = view.theme;
  show("status", data && !away && [dot("hit"), `${t("live")} · ${t("totalsSince", clock(data.stats.since, {dateStyle: "medium", timeStyle: "short"}))}`]);
  show("controls", data && chooser("period", ["15m", "24h", "168h"]), chooser("theme", ["auto", "light", "dark"]),
    chooser("language", ["en", "zh"], code => code === "zh" ? "中文" : "English"));
  const held = Object.values(data?.stats.shadow_hits ?? {}).reduce((a, b) => a + b, 0), savings = data?.stats.shadow_savings;
  show("notices", [
    away && t("away"), failure, ...(data?.stats.degraded ?? []).map(trouble => t("degraded", trouble)),
    held && t("shadow", count(held), duration(savings.latency_saved), money(savings.cost_saved)),
  ].map(text => text && h("p.notice", text)));
}

function draw(hold = {}) {
  drawFrame();
  if (!data) return;
  $("entrance").hidden = true;
  document.querySelector("main").hidden = false;
  for (const part of [drawWelcome, drawTiles, drawCharts, drawStages, drawTail, drawPercentiles]) part(data);
  if (!hold.decisions) drawDecisions(data);
  if (!hold.review) drawReview(data);
}

function askForToken() {
  data = undefined;
  drawFrame();
  document.querySelector("main").hidden = true;
  $("entrance").hidden = false;
  const input = h("input", {type: "password", "aria-label": t("token"), placeholder: t("token"), autocomplete: "off", required: "", pattern: "\\s*[!-~]+\\s*"});
  const onsubmit = event => {
    event.preventDefault();
    sessionStorage.setItem("sooner-token", input.value.trim());
    refresh();
  };
  show("entrance", h("h2", t("tokenTitle")), h("p", t("tokenHelp")), h("form", {onsubmit}, input, h("button", t("enter"))),
    sessionStorage.getItem("sooner-token") && h("p.notice", t("tokenWrong")));
  input.focus();
}

// start takes a token from the link, and out of the address bar.
function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("sooner-token", token);
    history.replaceState(null, "", location.pathname);
  }
  drawFrame();
  refresh();
}

addEventListener("hashchange", start);
addEventListener("resize", () => data && drawCharts(data));
start();
