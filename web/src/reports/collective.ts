import * as Plot from "@observablehq/plot";
import { bars } from "../components/bars";
import { answer, card, columns, figures, heading, list, note, table } from "../components/blocks";
import { axis, chart, decades, lineLegend, type Lines } from "../components/chart";
import { againstSize } from "../components/message-sizes";
import type { Child } from "../dom";
import { binaryBytes, bytes, counted, joined, milliseconds, number, percent } from "../format";

interface Row {
  bytes: number;
  time_us: number;
  algbw_bytes_per_s: number;
  busbw_bytes_per_s: number;
  algorithm: string;
  latency_us: number;
  wire_bound_us: number;
}

interface Collective {
  system: string;
  op: string;
  gpus: number;
  gpus_per_domain: number;
  domains: number;
  kernels: "nccl" | "engine";
  faults: string[];
  rows: Row[];
  busiest_links: { name: string; carried_bytes: number; busy_ratio: number; others_like_it: number }[];
  assumptions: string[];
}

const GIGA = 1e9;
const BANDWIDTHS: Lines<Row> = {
  busbw: (row) => row.busbw_bytes_per_s / GIGA,
  algbw: (row) => row.algbw_bytes_per_s / GIGA,
};
const TIMES: Lines<Row> = { time: (row) => row.time_us, "fixed latency": (row) => row.latency_us || null };

const microseconds = (us: number): string => milliseconds(us / 1000);
const rate = (bytesPerSecond: number): string => `${bytes(bytesPerSecond)}/s`;

function sizeCard(title: string, rows: Row[], lines: Lines<Row>, y: Plot.ScaleOptions): HTMLElement {
  return card(title, lineLegend(lines), chart(title, 260, againstSize(rows, lines, y)));
}

function links({ busiest_links }: Collective, size: number): Child {
  const rows = busiest_links.map((link) => ({
    label: link.name + (link.others_like_it > 0 ? `, and ${number(link.others_like_it)} like it` : ""),
    value: link.busy_ratio,
    text: `${bytes(link.carried_bytes)} · ${percent(link.busy_ratio, 0)} busy`,
  }));
  return rows.length > 0 && card(`Busiest links, at ${binaryBytes(size)}`, bars(rows, 1));
}

export function collectiveReport(result: Collective): Child {
  const { rows } = result;
  const [first, last] = [rows[0], rows.at(-1)];
  if (!first || !last) return null;
  const question = joined(
    `${counted(result.gpus, "GPU")} in ${counted(result.domains, "NVLink domain")}`,
    result.domains > 1 && `up to ${result.gpus_per_domain} in each`,
    result.kernels === "nccl" ? "NCCL's kernels" : "an engine's kernels",
    result.faults.length > 0 && `failed: ${result.faults.join(", ")}`,
  );
  const logTime = decades(
    rows.flatMap((row) => [row.time_us, row.latency_us]),
    microseconds,
  );
  return [
    heading(`${result.op} on ${result.system}`, question),
    answer(
      last.time_us > 0
        ? `${binaryBytes(last.bytes)} takes ${microseconds(last.time_us)}`
        : "One GPU has nothing to send",
      figures(
        ["Bus bandwidth", rate(last.busbw_bytes_per_s), "what a ring would need"],
        ["Algorithm bandwidth", rate(last.algbw_bytes_per_s), "size over time"],
        ["Algorithm", last.algorithm],
        rows.length > 1 && [`Time at ${binaryBytes(first.bytes)}`, microseconds(first.time_us)],
      ),
    ),
    rows.length > 1 &&
      last.time_us > 0 &&
      columns(
        sizeCard("Bandwidth by size", rows, BANDWIDTHS, axis("GB/s")),
        sizeCard("Time by size", rows, TIMES, logTime),
      ),
    links(result, last.bytes),
    card(
      "Every size",
      table(
        rows,
        ["Size", (row) => binaryBytes(row.bytes)],
        ["Time", (row) => microseconds(row.time_us)],
        ["algbw", (row) => rate(row.algbw_bytes_per_s)],
        ["busbw", (row) => rate(row.busbw_bytes_per_s)],
        ["Algorithm", (row) => row.algorithm],
      ),
      note("With reduction in the switches, busbw can exceed the links' rate."),
    ),
    list("Assumptions", result.assumptions),
  ];
}
