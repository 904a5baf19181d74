
// chart draws series over the period's points. A series has a name, a colour, a value for each point
// (undefined for a gap) and a shape: line, area or bar. Bars stack.
function chart(id, head, points, series, format) {
  const legend = h("div.legend", series.map(s => h("span", dot(s.colour), s.name)));
  if (!series.some(s => s.values.some(Boolean))) return show(id, head, h("div.plot", nothing("quiet")), legend);

  const width = Math.max($(id).clientWidth - 36, 200), height = 150, left = 52, top = 8, bottom = height - 20;
  const stacks = points.map(() => 0);
  const tops = series.map(s => s.values.map((value, i) => s.shape === "bar" ? stacks[i] += value : value));
  const known = tops.flat().filter(Number.isFinite);
  const ticks = axis(Math.min(0, ...known), Math.max(0, ...known), format === duration);
  const slot = (width - left) / points.length;
  const x = i => left + slot * (i + 0.5);
  const y = value => bottom - (bottom - top) * (value - ticks[0]) / (ticks.at(-1) - ticks[0]);
  const when = i => clock(points[i].time, view.period === "168h" ? {weekday: "short", hour: "2-digit", minute: "2-digit"} : {timeStyle: "short"});

  const grid = ticks.map(tick => [
    svg("line", {class: "grid", x1: left, x2: width, y1: y(tick), y2: y(tick)}),
    svg("text", {x: left - 8, y: y(tick) + 4, "text-anchor": "end"}, format(tick)),
  ]);
  const times = [[0, left, "start"], [points.length >> 1, x(points.length >> 1), "middle"], [points.length - 1, width, "end"]]
    .map(([i, at, anchor]) => svg("text", {x: at, y: height - 2, "text-anchor": anchor}, when(i)));
  const marks = series.map((s, n) => {
    const style = {color: `var(--${s.colour})`};
    if (s.shape === "bar") {
      return s.values.map((value, i) => value > 0 && svg("rect", {
        class: "bar", style, x: x(i) - slot * 0.36, width: slot * 0.72, y: y(tops[n][i]), height: y(0) - y(value), rx: Math.min(1.5, slot / 4),
      }));
    }
    const gap = i => s.values[i] === undefined;
    const d = s.values.map((value, i) => gap(i) ? "" : `${gap(i - 1) ? "M" : "L"}${x(i)},${y(value)}`).join("");
    return [
      s.shape === "area" && svg("path", {class: "area", style, d: `${d}V${y(0)}H${x(0)}Z`}), svg("path", {class: "line", style, d}),
      s.values.map((value, i) => !gap(i) && gap(i - 1) && gap(i + 1) && svg("circle", {class: "lone", style, cx: x(i), cy: y(value), r: 3})),
    ];
  });
  const tips = points.map((point, i) => svg("rect", {class: "tip", x: x(i) - slot / 2, width: slot, y: top, height: bottom - top},
    svg("title", {}, [clock(point.time, {}), ...series.filter(s => s.values[i] !== undefined).map(s => `${s.name}: ${format(s.values[i])}`)].join("\n"))));
  show(id, head, svg("svg", {class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": head.firstChild.textContent}, grid, times, marks, tips), legend);
}

// axis returns round values that span a range. Times are round in the unit that they are written in.
function axis(low, high, isTime) {
  const unit = isTime && units.find(([size]) => high - low >= size)?.[0] || 1;
  const rough = (high - low) / unit / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * [1, 2, 5, 10].find(n => n * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({length: Math.ceil(high / step) - first + 1}, (_, i) => (first + i) * step);
}

function drawCharts({history}) {
  // A young daemon's few points get the room that the empty past would take.
  const points = history.points.slice(Math.max(0, Math.min(history.points.findIndex(p => p.requests), history.points.length - 24)));
  const of = (name, colour, shape, value) => ({name, colour, shape, values: points.map(value)});
  const running = key => {
    let sum = 0;
    return p => sum += p[key];
  };

  chart("first-token", heading("firstToken"), points, [
    of(t("missesAt", "p99"), "network", "line", p => p.miss_first_token?.p99),
    of("p95", "miss", "line", p => p.miss_first_token?.p95),
    of("p50", "miss-soft", "line", p => p.miss_first_token?.p50),
    of(t("hitsAt", "p95"), "hit", "line", p => p.hit_first_token?.p95),
  ], duration);

  chart("requests", heading("requests"), points, [
    of(t("hits"), "hit", "bar", p => p.hits),
    of(t("misses"), "miss-soft", "bar", p => p.requests - p.hits - p.failures),
    of(t("failures"), "bad", "bar", p => p.failures),
  ], count);

  const head = heading("savings", chooser("savings", ["money", "time"]));
  if (view.savings === "time") return chart("savings", head, points, [of(t("caches"), "hit", "area", running("latency_saved"))], duration);
  chart("savings", head, points, [of(t("caches"), "hit", "area", running("cost_saved")), of(t("routing"), "miss", "area", running("routing_saved"))], money);
}
