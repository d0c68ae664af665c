// Measures over time, for replay's report and the live page.
import * as Plot from "@observablehq/plot";
import { type Child, el } from "../dom";
import { axis, chart, lineLegend, lineMarks, type Lines } from "./chart";

export const SERIES_HEIGHT = 150;

export interface Series<Row> {
  title: string;
  lines: Lines<Row>;
}

export interface Timeline<Row> {
  rows: Row[];
  time: (row: Row) => number;
  events: number[]; // the times to mark
}

export function seriesOptions<Row>({ rows, time, events }: Timeline<Row>, lines: Lines<Row>): Plot.PlotOptions {
  const start = Math.min(...rows.map(time));
  const end = Math.max(start + 1, ...rows.map(time));
  const [unit, size] = end - start > 4 * 3600 ? ["h", 3600] : end - start > 600 ? ["min", 60] : ["s", 1];
  const isFlat = Object.values(lines).every((value) => rows.every((row) => !value(row)));
  const isEmpty = Object.values(lines).every((value) => rows.every((row) => value(row) == null));
  const marked = events.filter((at) => at >= start && at <= end).map((at) => at / size);
  return {
    marginTop: 8,
    marginBottom: 22,
    x: { label: null, domain: [start / size, end / size], ticks: 3, tickFormat: (at: number) => `${at} ${unit}` },
    y: { ...axis(null), ticks: 3, ...(isFlat && { domain: [0, 1], ticks: [0] }) },
    marks: [
      Plot.ruleY([0], { strokeOpacity: 0.4 }),
      Plot.text(isEmpty ? ["no request has finished"] : [], { frameAnchor: "middle", fill: "var(--faint)" }),
      Plot.ruleX(marked, { stroke: "var(--bad)", strokeDasharray: "2 3" }),
      lineMarks(rows, (row) => time(row) / size, lines),
    ],
  };
}

export function seriesFrame<Row>({ title, lines }: Series<Row>, drawing: Child): HTMLElement {
  return el("figure", {}, el("figcaption", {}, el("b", {}, title), lineLegend(lines)), drawing);
}

export function seriesCharts<Row>(timeline: Timeline<Row>, list: Series<Row>[]): HTMLElement {
  const draw = (series: Series<Row>): HTMLElement =>
    seriesFrame(
      series,
      chart(series.title, SERIES_HEIGHT, () => seriesOptions(timeline, series.lines)),
    );
  return el("div.series", {}, list.map(draw));
}
