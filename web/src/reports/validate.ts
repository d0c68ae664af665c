import * as Plot from "@observablehq/plot";
import { bars } from "../components/bars";
import { answer, card, type Figure, figures, heading, list, note, table } from "../components/blocks";
import { chart, decades, groups } from "../components/chart";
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
const MOST_REASONS = 10;

const nameOf = (metric: string): string => TITLES[metric]?.split(",")[0] ?? metric;
const fileOf = ({ path }: Scored): string => path.slice(path.lastIndexOf("/") + 1);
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
    `${fileOf(scored)}: ${number(answered)} of ${number(rows)} ${scored.kind} rows answered`,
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
  const scale = decades(
    points.flatMap(({ x, y }) => [x, y]),
    compact,
  );
  const guide = (ratio: number): Plot.Markish =>
    Plot.line(scale.domain, {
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

function bySystem(scored: Scored): Child {
  const draw = (metric: string): Child => {
    const rows = Object.entries(scored.by.system ?? {}).flatMap(([label, slice]) => {
      const value = slice.errors[metric]?.median_ratio;
      return value === undefined ? [] : { label, value, text: percent(value) };
    });
    return rows.length > 0 && [el("h3", {}, `${nameOf(metric)}: median error`), bars(rows)];
  };
  return el(
    "div",
    {},
    scoredMetrics(scored).map(([metric]) => draw(metric)),
  );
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
  const reasons = scored.rows.flatMap(({ error }) => (error ? String(error) : []));
  const more =
    reasons.length > MOST_REASONS ? [`and ${number(reasons.length - MOST_REASONS)} more, which --json lists`] : [];
  return [
    scored.worst.length > 0 && [
      card(
        `Predicted against measured: ${fileOf(scored)}`,
        note(`A point on the solid line is exact; the dashed lines are ${percent(BAND)} off.`),
        el(
          "div.series",
          {},
          Object.keys(TITLES).map((column) => scatter(scored, column)),
          bySystem(scored),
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
    list(`Rows of ${fileOf(scored)} without an answer`, [...reasons.slice(0, MOST_REASONS), ...more]),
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
