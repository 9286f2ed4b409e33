// The curves of training and validation, for one run or several overlaid.
// A line is {name, colour, stage}, where the stage has its summary and its `curves`.

const TIMING = "train/seconds";
const HEALTH = {
  "train/entropy": "entropy (nats a token)",
  "train/length": "mean reply length",
  "train/longest": "longest reply",
  "train/commonest_reply": "share of the commonest reply",
  "train/bad_replies": "share of bad replies",
  "train/flat_groups": "share of flat groups",
};

/** With several trained nodes, a node's path follows: "train/entropy/think". */
const kindOf = (metric) => metric.split("/").slice(0, 2).join("/");
const isHealth = (metric) => Object.hasOwn(HEALTH, kindOf(metric));
const isOfOptimiser = (one) => !isHeadline(one) && !isHealth(one) && !one.startsWith(TIMING);
const CURVE_GROUPS = [
  [null, (metric) => isHeadline(metric)],
  ["Health", isHealth],
  ["Time and optimiser", (metric) => metric === TIMING || isOfOptimiser(metric)],
];

const plotGroup = (title, plots, kind = "") =>
  plots.some(Boolean) && [title && html("h3.plots-title", title), html(`div.plots${kind}`, plots)];
const curveTitle = (metric) =>
  isHealth(metric)
    ? [HEALTH[kindOf(metric)], ...metric.split("/").slice(2)].join(": ")
    : words(metric.replace(/^train\//, ""));
const curveNames = (lines) => unique(lines.flatMap(({ stage }) => keys(stage.curves)));
const lineOf = (stage) => ({ colour: hue(2), stage });

function warningMarks(lines) {
  return lines.flatMap(({ stage, colour }) =>
    (stage.warnings ?? []).map(({ kind, step }) => ({
      x: step,
      label: kind,
      colour: lines.length > 1 ? colour : "var(--bad)",
    })),
  );
}

/** Bands would hide each other, so only a lone curve has one. */
function curvePlot(lines, metric, title) {
  const point = ([x, y, low, high]) => (lines.length > 1 ? { x, y } : { x, y, low, high });
  const series = lines.map(({ stage, ...line }) => ({
    ...line,
    colour: lines.length > 1 || isHeadline(metric) ? line.colour : hue(4),
    points: (field(stage.curves, metric) ?? []).map(point),
  }));
  const isWatched = isHeadline(metric) || isHealth(metric);
  return plot({ title, series, xLabel: "step", marks: isWatched ? warningMarks(lines) : [] });
}

function validationPlots(lines, prefix = "") {
  const figures = lines.flatMap(({ stage }) => stage.validation ?? []);
  const seriesOf = (metric, { stage, ...line }) => {
    const points = (stage.validation ?? []).map(({ step, metrics }) => {
      const figure = field(metrics, metric);
      const [low, high] = figure?.interval ?? [];
      const isBest = step === stage.best_step;
      const decides = isBest && metric === stage.best_metric;
      const label = decides && (lines.length > 1 ? "best" : `best: step ${count(step)}`);
      return { x: step, y: figure?.mean, low, high, label, ringed: isBest };
    });
    return { ...line, colour: lines.length > 1 ? line.colour : hue(0), points, dots: true };
  };
  return unique(figures.flatMap(({ metrics }) => keys(metrics))).map((metric) =>
    plot({
      title: `${prefix}validation: ${metric}`,
      series: lines.map((line) => seriesOf(metric, line)),
      xLabel: "step",
    }),
  );
}

/** The rewards or the loss, and beside them what validation made of the same weights. */
function headlinePlots(lines, prefix = "") {
  const metrics = curveNames(lines).filter(isHeadline);
  return [
    ...metrics.map((metric) => curvePlot(lines, metric, prefix + metric)),
    ...validationPlots(lines, prefix),
  ];
}

function trainingNotes(stage, name) {
  const lead = name ? `${name}, ` : "";
  const warning = ({ kind, step, message }) =>
    html("div.failure.warning", html("b", `${lead}step ${count(step)}: ${kind}`), message);
  const notes = [
    stage.stopped_early && `stopped early, at step ${count(stage.steps)}`,
    stage.validation_failures > 0 && `${plural(stage.validation_failures, "item")} failed validation`,
  ];
  const chips = notes.filter(Boolean).map((note) => html("span.chip.unfinished", lead + note));
  return [(stage.warnings ?? []).map(warning), chips.length > 0 && html("p", chips)];
}

/** Each part of a step, the dearest first. */
function timePlot({ curves }) {
  const spanned = (points) =>
    points.reduce((sum, [x, y], index) => sum + y * (x - (points[index - 1]?.[0] ?? 0)), 0);
  const whole = field(curves, TIMING) ?? [];
  const parts = entries(curves)
    .filter(([name]) => name.startsWith(`${TIMING}/`))
    .map(([name, points]) => {
      const seconds = new Map(points);
      return [name.slice(TIMING.length + 1), whole.map(([x]) => [x, seconds.get(x) ?? 0])];
    })
    .sort(([, a], [, b]) => spanned(b) - spanned(a));
  const line = (name, colour, points) => ({
    name,
    colour,
    points: points.map(([x, y]) => ({ x, y })),
  });
  const share = (points) => Math.round((100 * spanned(points)) / spanned(whole));
  const series = [
    { ...line("whole step", "var(--quiet)", whole), dashed: true },
    ...parts.map(([name, points], index) => line(`${name} ${share(points)}%`, hue(index), points)),
  ];
  return plot({ title: "seconds a step", series, xLabel: "step" });
}

function trainingSection(name, note, lines) {
  const metrics = curveNames(lines);
  const plots = (some) => some.map((metric) => curvePlot(lines, metric, curveTitle(metric)));
  const isAlone = lines.length === 1;
  return section(
    name,
    note,
    lines.map((line) => trainingNotes(line.stage, line.name)),
    plotGroup(null, headlinePlots(lines)),
    plotGroup("Health", plots(keys(HEALTH).filter((metric) => metrics.includes(metric)))),
    plotGroup("Time and optimiser", [
      isAlone ? timePlot(lines[0].stage) : curvePlot(lines, TIMING, "seconds a step"),
      ...plots(metrics.filter(isOfOptimiser)),
    ]),
  );
}

function trainingView(stages) {
  const note = (stage) => `${stage.about}. A band spans the steps that a point averages.`;
  return stages.map((stage) => trainingSection(stage.name, note(stage), [lineOf(stage)]));
}

function overlaidTrainingView({ comparison: { runs, seeds, training }, sources }) {
  const hasSeeds = unique(seeds).length > 1;
  const line = (stage, run) => ({
    name: hasSeeds ? `${runs[run]} (seed ${seeds[run]})` : runs[run],
    colour: hue(run),
    dashed: run >= HUES,
    stage: { ...stage, curves: stage && field(sources[run].curves, stage.stage) },
  });
  return entries(training).map(([name, stages]) => trainingSection(name, null, stages.map(line)));
}
