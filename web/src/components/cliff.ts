// How TTFT climbs as sessions outgrow the cache, for each choice of tiers.
import * as Plot from "@observablehq/plot";
import type { Child } from "../dom";
import { milliseconds, number, percent } from "../format";
import type { Targets } from "../serving";
import { card, note, table } from "./blocks";
import { axis, chart, decades, lineLegend, lineMarks, type Lines } from "./chart";

interface Point {
  sessions: number;
  mean_ttft_ms: number;
  prefix_hit_ratio: number;
  meets_targets: boolean;
}

export interface CliffCurve {
  cache_tiers: string;
  points: Point[];
}

export function cliff(title: string, curves: CliffCurve[], { ttft }: Targets): Child {
  const points = curves.flatMap((curve) => curve.points);
  if (points.length === 0) return null;
  const counts = [...new Set(points.map((point) => point.sessions))].sort((a, b) => a - b);
  const at = (curve: CliffCurve, sessions: number): Point | undefined =>
    curve.points.find((point) => point.sessions === sessions);
  const lines: Lines<Point> = Object.fromEntries(
    curves.map((curve) => [
      curve.cache_tiers,
      (point: Point) => (curve.points.includes(point) ? point.mean_ttft_ms : null),
    ]),
  );
  const limit = ttft?.percentile === null ? [ttft.limit_ms] : [];
  const options = (): Plot.PlotOptions => ({
    marginLeft: 54,
    x: { ...axis("Sessions"), grid: false },
    y: { ...decades([...points.map((point) => point.mean_ttft_ms), ...limit], milliseconds), label: "Mean TTFT" },
    marks: [
      Plot.ruleY(limit, { stroke: "var(--bad)", strokeDasharray: "2 3" }),
      lineMarks(points, (point) => point.sessions, lines),
    ],
  });
  const cell = (point: Point | undefined): string =>
    point
      ? `${milliseconds(point.mean_ttft_ms)}, ${percent(point.prefix_hit_ratio, 0)} ${point.meets_targets ? "✓" : "✕"}`
      : "–";
  return card(
    title,
    lineLegend(lines),
    chart("TTFT against sessions", 280, options),
    table(
      counts,
      ["Sessions", number],
      ...curves.map((curve): [string, (sessions: number) => string] => [
        curve.cache_tiers,
        (sessions) => cell(at(curve, sessions)),
      ]),
    ),
    note(
      "For each choice of cache tiers: the mean TTFT, the share of prompt tokens found, and whether the targets are met.",
      limit.length > 0 && " The dotted line is the target.",
    ),
  );
}
