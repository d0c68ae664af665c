// Measures of a collective against its message's size, as predicted or as logged.
import type * as Plot from "@observablehq/plot";
import { binaryBytes } from "../format";
import { doublings, lineMarks, type Lines } from "./chart";

export function againstSize<Row extends { bytes: number }>(rows: Row[], lines: Lines<Row>, y: Plot.ScaleOptions) {
  const size = (row: Row): number => row.bytes;
  return (width: number): Plot.PlotOptions => ({
    marginLeft: 54,
    marginRight: 26,
    marginBottom: 24,
    x: doublings(rows.map(size), width, binaryBytes),
    y,
    marks: lineMarks(rows, size, lines),
  });
}
