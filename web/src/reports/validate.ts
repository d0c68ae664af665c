import * as Plot from "@observablehq/plot";
import { answer, card, type Figure, figures, heading, list, note, table } from "../components/blocks";
import { chart, groups } from "../components/chart";
import { type Child, el } from "../dom";
import { compact, counted, number, percent, signed } from "../format";

interface Errors {
  rows: number;
  median_ratio: number;
  mean_ratio: number;
  p90_ratio: number;
  signed_ratio: number;
}

interface Slice {
  rows: number;
  answered: number;
  errors: Record<string, Errors | null>;
}

interface Scored {
  path: string;
  kind: string;
  all: Slice;
  by: Record<string, Record<string, Slice>>;
  worst: { line: number; description: string; column: string; measured: number; predicted: number }[];
  rows: Record<string, string | number | null>[];
}

const TITLES: Record<string, string> = {
  tpot_ms: "TPOT, ms",
  ttft_ms: "TTFT, ms",
  output_tok_s_per_gpu: "Output per GPU, tok/s",
  time_us: "Time, µs",
  busbw_gbs: "Bus bandwidth, GB/s",
  tokens_s_per_gpu: "Tokens/s per GPU",
};
const BAND = 0.2;

const nameOf = (metric: string): string => TITLES[metric]?.split(",")[0] ?? metric;
const lean = (errors: Errors): string => signed(errors.signed_ratio, percent);

function scoredMetrics({ all }: Scored): [string, Errors][] {
  return Object.entries(all.errors).filter((entry): entry is [string, Errors] => entry[1] !== null);
}

function tableAnswer(scored: Scored): HTMLElement {
  const tiles = scoredMetrics(scored).map(([metric, errors]): Figure => [
    `${nameOf(metric)}: median error`,
    percent(errors.median_ratio),
    `p90 ${percent(errors.p90_ratio)}; signed ${lean(errors)}; ${counted(errors.rows, "row")}`,
  ]);
  const { answered, rows } = scored.all;
  return answer(
    `${scored.path}: ${number(answered)} of ${number(rows)} ${scored.kind} rows answered`,
    figures(...tiles),
  );
}

function scatter({ rows }: Scored, column: string): Child {
  const points = rows
    .map((row) => ({
      x: Number(row[column]),
      y: Number(row[`predicted_${column}`]),
      system: String(row.system ?? "no system named"),
    }))
    .filter(({ x, y }) => x > 0 && y > 0);
  if (points.length === 0) return null;
  const least = points.reduce((end, { x, y }) => Math.min(end, x, y), Infinity) / 2;
  const most = points.reduce((end, { x, y }) => Math.max(end, x, y), 0) * 2;
  const scale: Plot.ScaleOptions = {
    type: "log",
    domain: [least, most],
    labelArrow: "none",
    ticks: 4,
    tickFormat: compact,
  };
  const guide = (ratio: number): Plot.Markish =>
    Plot.line([least, most], {
      x: Plot.identity,
      y: (x: number) => x * ratio,
      clip: true,
      strokeWidth: 1,
      strokeOpacity: 0.6,
      strokeDasharray: ratio === 1 ? "none" : "3 3",
    });
  const options = (): Plot.PlotOptions => ({
    ...groups(points.map((point) => point.system).sort()),
    x: { ...scale, label: "Measured" },
    y: { ...scale, label: "Predicted" },
    marks: [
      Plot.dot(points, { x: "x", y: "y", stroke: "system", symbol: "system", r: 2.5, strokeWidth: 1 }),
      [1 - BAND, 1, 1 + BAND].map(guide),
    ],
  });
  const title = TITLES[column] ?? column;
  return el("figure", {}, el("figcaption", {}, el("b", {}, title)), chart(title, 320, options));
}

function slices(scored: Scored, metric: string): HTMLElement {
  const rows = Object.entries(scored.by).flatMap(([by, values]) =>
    Object.entries(values).map(([value, slice], at) => ({
      by: at === 0 ? by : "",
      value,
      slice,
      errors: slice.errors[metric],
    })),
  );
  return el(
    "details",
    {},
    el("summary", {}, `${nameOf(metric)}: error by ${Object.keys(scored.by).join(", ")}`),
    table(
      rows,
      ["By", (row) => el("b", {}, row.by), "text"],
      ["Group", (row) => row.value, "text"],
      ["Scored", (row) => number(row.errors?.rows ?? 0)],
      ["Coverage", (row) => percent(row.slice.answered / row.slice.rows)],
      ["Median", (row) => percent(row.errors?.median_ratio)],
      ["Mean", (row) => percent(row.errors?.mean_ratio)],
      ["p90", (row) => percent(row.errors?.p90_ratio)],
      ["Signed", (row) => row.errors && lean(row.errors)],
    ),
  );
}

function details(scored: Scored): Child {
  const reasons = new Map<string, number>();
  for (const { error } of scored.rows) if (error) reasons.set(String(error), (reasons.get(String(error)) ?? 0) + 1);
  return [
    scored.worst.length > 0 && [
      card(
        `Predicted against measured: ${scored.path}`,
        note(`A point on the solid line is exact; the dashed lines are ${percent(BAND)} off.`),
        el(
          "div.series",
          {},
          Object.keys(TITLES).map((column) => scatter(scored, column)),
        ),
        scoredMetrics(scored).map(([metric]) => slices(scored, metric)),
      ),
      card(
        "Worst rows",
        table(
          scored.worst,
          ["Line", (row) => String(row.line)],
          ["Column", (row) => row.column, "text"],
          ["Measured", (row) => number(row.measured)],
          ["Predicted", (row) => number(row.predicted)],
          ["Run", (row) => row.description, "prose"],
        ),
      ),
    ],
    list(
      `Rows of ${scored.path} without an answer`,
      [...reasons].map(([reason, rows]) => `${counted(rows, "row")}: ${reason}`),
    ),
  ];
}

export function validateReport({ tables }: { tables: Scored[] }): Child {
  return [
    heading("Predictions against measurements", "An error is predicted / measured − 1; signed is its median."),
    tables.map(tableAnswer),
    tables.map(details),
    list("Assumptions", ["rows that racktwin was fitted to score better than new ones"]),
  ];
}
