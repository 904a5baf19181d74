
const opened = new Set();

// spansOf puts a decision's stages and the app's steps on one time line, from 0 to 1.
function spansOf(d) {
  let at = 0;
  const spans = [
    ...Object.keys(stageColours).filter(name => d.stages[name])
      .map(name => ({name: t(`stage_${name}`), colour: stageColours[name], start: (at += d.stages[name]) - d.stages[name], took: d.stages[name]})),
    ...(d.steps ?? []).map(step => ({...step, name: t("appStep", step.name), colour: "app"})),
  ].sort((a, b) => a.start - b.start);
  const first = spans[0]?.start ?? 0, length = Math.max(first + 1, ...spans.map(s => s.start + s.took)) - first;
  const draw = s => h("i", {style: {left: `min(${cssShare((s.start - first) / length)}, 100% - 2px)`, width: cssShare(s.took / length), background: `var(--${s.colour})`}});
  return {spans, length, draw};
}

function details(d, {spans, draw}) {
  const join = (...parts) => parts.filter(Boolean).join(" · ");
  const facts = {
    question: d.question,
    why: d.reason,
    error: d.error,
    nearest: join(d.nearest, d.similarity && t("similarity", d.similarity.toFixed(2))),
    complexity: d.complexity?.toFixed(2),
    model: join(d.model, d.upstream, d.route),
    label: d.label,
    total: join(duration(d.total), d.tokens_per_second && `${digits(d.tokens_per_second)} ${t("speed")}`),
    userSaw: d.user_first_token && duration(d.user_first_token),
    billed: d.tokens.input && join(t("tokensBilled", count(d.tokens.input), count(d.tokens.output), money(d.cost)), d.estimated && t("estimate")),
    saved: hitOutcomes.includes(d.outcome) && join(duration(d.latency_saved), money(d.cost_saved)),
    id: d.id,
  };
  return h("div.details",
    h("div.waterfall", spans.map(s => [h("bdi", s.name), h("span.number", duration(s.took)), h("div.track", draw(s))])),
    h("dl", Object.entries(facts).map(([key, value]) => value && [h("dt", t(key)), h("dd", {dir: "auto"}, value)])));
}

function drawDecisions(data) {
  const lines = data.decisions.map(spansOf), longest = Math.max(...lines.map(line => line.length));
  const toggle = id => {
    if (!opened.delete(id)) opened.add(id);
    drawDecisions(data);
  };
  show("decisions", heading("decisions", chooser("only", ["all", "hits", "misses", "failures"])),
    data.decisions.length === 0 && nothing("noDecisions"),
    data.decisions.map((d, i) => [
      h("button.decision", {"data-key": d.id, "aria-expanded": opened.has(d.id), onclick: () => toggle(d.id)},
        h("time.aside", clock(d.time)),
        h(`span.badge.${d.error ? "bad" : hitOutcomes.includes(d.outcome) ? "hit" : "miss"}`, t(d.outcome)),
        h("bdi", d.question || d.error || d.reason || d.model),
        h("span.track.bare", {style: {width: cssShare(lines[i].length / longest)}}, lines[i].spans.map(lines[i].draw)),
        h("span.number", {title: t("firstToken")}, duration(d.first_token))),
      opened.has(d.id) && details(d, lines[i]),
    ]));
}

function drawReview({stats, semantic}) {
  const audits = key => (stats.audits ?? []).reduce((sum, audit) => sum + audit[key], 0);
  const verdict = (d, right) => h(`button.verdict.${right ? "hit" : "bad"}`,
    {"data-key": `${d.id}-${right}`, "aria-pressed": d.right === right, onclick: () => mark(d, right)}, t(right ? "right" : "wrong"));
  show("review", heading("review", audits("judged") > 0 && h("span.aside", t("audited", audits("wrong"), audits("judged")))),
    h("p.aside", t("reviewHelp")),
    !stats.log_prompts && h("p.cause.none", t("noTexts")),
    semantic.length === 0 && nothing("noReview"),
    semantic.map(d => h("div.pair",
      h("dl", (d.question ? [["asked", d.question], ["served", d.nearest]] : [["id", d.id], ["why", d.reason]])
        .map(([key, text]) => [h("dt", t(key)), h("dd", {dir: "auto"}, text)])),
      h("div", verdict(d, true), verdict(d, false)))));
}
