
function drawWelcome({stats}) {
  $("welcome").hidden = stats.requests + stats.passed > 0;
  const way = (key, command) => h("div", h("p", t(key)), h("code", command));
  show("welcome", h("h2", t("welcome")), h("p", t("welcomeHelp")), h("div.ways",
    way("welcomeAsk", `sooner ask ${stats.routes?.includes("auto") ? "" : "--model MODEL "}'${t("welcomeQuestion")}'`),
    way("welcomeSDK", "sooner serve --listen 127.0.0.1:8080"),
    way("welcomeDemo", "sooner demo --dashboard")));
}

function drawTiles({stats}) {
  const tile = (title, value, detail, kind = "") =>
    h(`div.card.tile${kind}`, h("h2", t(title)), h("strong", stats.requests ? value : "–"), h("p", detail));
  show("tiles",
    tile("hitRate", percent(stats.hit_rate), t("ofRequests", count(stats.hits), count(stats.requests)), ".good"),
    tile("timeSaved", duration(stats.latency_saved), t("toFirstToken", duration(stats.first_token_saved))),
    tile("costSaved", money(stats.cost_saved), stats.unpriced ? t("unpriced", count(stats.unpriced)) : t("costDetail", money(stats.cost), money(stats.routing_saved))),
    tile("failureRate", percent(stats.failures / stats.requests), t("failureDetail", count(stats.failures), count(stats.over_budget)),
      stats.failures > stats.requests / 20 ? ".bad" : ""));
}

const quantiles = ["p50", "p95", "p99"];
const numbers = (figures, format = duration) => quantiles.map(q => h("td.number", figures?.count ? format(figures[q]) : "–"));
const table = (head, rows) => h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", rows)));
const numberHeads = names => names.map(name => h("th.number", name));

function drawStages({history}) {
  const group = history.latency.groups.find(g => g.by === "all" && g.hit === (view.side === "hits"));
  const head = heading("stages", group && h("span.aside", t("fromLog", count(group.requests))), chooser("side", ["misses", "hits"]));
  if (!group?.stages) return show("stages", head, nothing("quiet"));

  const parts = [
    ...(group.steps ?? []).map(part => ({...part, name: t("appStep", part.name), colour: "app"})),
    ...group.stages.map(part => ({...part, name: t(`stage_${part.name}`), colour: stageColours[part.name]})),
  ];
  const all = parts.reduce((sum, part) => sum + part.seconds, 0);
  show("stages", head, table([h("th", t("stage")), h("th", {colspan: 2}, t("share")), numberHeads(quantiles)], [
    parts.map(part => h("tr",
      h("td.name", dot(part.colour), h("bdi", part.name)),
      h("td.wide", h("div.track", h("i", {style: {width: cssShare(part.seconds / all), background: `var(--${part.colour})`}}))),
      h("td.number.aside", percent(part.seconds / all)), numbers(part))),
    [["firstToken", group.first_token], ["userSaw", group.user_first_token], ["total", group.total]]
      .map(([key, times]) => times && h("tr.sum", h("td", {colspan: 3}, t(key)), numbers(times))),
  ]));
}

function drawTail({history: {latency: {tails}}}) {
  show("tail", heading("tail"), tails.length === 0 ? h("p.aside", t("tailFew")) : h("div.tails", tails.map(tail => h("div",
    h("p.aside", t(`tail_${tail.measure}`, duration(tail.from))),
    tail.stage && h("p.aside", t("tailStage", t(`stage_${tail.stage}`), duration(tail.lost))),
    tail.causes.length === 0 && h("p.cause.none", t("noCause")),
    tail.causes.map(cause => h("p.cause", h("b", t(`cause_${cause.kind}`, cause.value)), t("against", percent(cause.slowest), percent(cause.rest))))))));
}

function drawPercentiles({history}) {
  const groups = history.latency.groups.filter(g => g.by === view.by);
  const figures = g => view.measure === "speed" ? numbers(g.tokens_per_second, digits) : numbers(view.measure === "total" ? g.total : g.first_token);
  show("percentiles",
    heading("percentiles", chooser("measure", ["firstToken", "total", "speed"])),
    chooser("by", ["outcome", "model", "upstream", "route", "context", "label"]),
    groups.length === 0 ? nothing("quiet") : table([h("th"), numberHeads([t("requests"), t("failed"), t("late"), ...quantiles])], groups.map(g => h("tr",
      h("td.name", {title: g.name}, dot(g.hit ? "hit" : "miss"), g.by === "outcome" ? t(g.name) : [h("bdi", g.name), h("span.aside", ` ${t(g.hit ? "hits" : "misses")}`)]),
      h("td.number", count(g.requests)), h("td.number", percent(g.failure_rate)), h("td.number", count(g.over_budget)), figures(g)))));
}
