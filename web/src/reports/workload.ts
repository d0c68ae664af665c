import * as Plot from "@observablehq/plot";
import {
  answer,
  card,
  columns,
  commandLine,
  figures,
  heading,
  list,
  note,
  shortfalls,
  table,
} from "../components/blocks";
import { axis, chart, decades, doublings, lineLegend, lineMarks, type Lines } from "../components/chart";
import { seriesCharts, seriesFrame } from "../components/series";
import { type Child, el } from "../dom";
import { compact, counted, joined, number, percent, seconds, shellCommand } from "../format";

const RANKS = [1, 5, 10, 25, 50, 75, 90, 95, 99] as const;
const MEASURES = {
  input_tokens: "Prompt tokens",
  new_tokens: "New to an endless cache",
  output_tokens: "Output tokens",
  turns: "Turns in a session",
  first_input_tokens: "Its first prompt",
  growth_tokens: "Growth in a turn",
  pause_s: "Pause",
};

type Rank = (typeof RANKS)[number];
type Measure = keyof typeof MEASURES;
type Percentiles = Record<`p${Rank}` | "mean" | "max", number>;
type Profile = Record<Measure, Percentiles | null> &
  Record<"reuse_ratio" | "compaction_ratio" | "edit_ratio" | "subagent_request_ratio", number>;

interface Reuse {
  cache_tokens: number;
  prefix_hit_ratio: number;
}

interface Arrivals {
  duration_s: number;
  mean_requests_per_s: number;
  busiest_requests_per_s: number;
  busiest_start_s: number;
  busiest_duration_s: number;
  time_series: { start_s: number; arrivals_per_s: number }[];
}

interface Described {
  trace_format: string;
  requests: number;
  input_tokens: number;
  output_tokens: number;
  sessions: number;
  sessions_inferred: boolean;
  arrivals: Arrivals | null;
  recorded: Profile;
  drawn: Profile;
  reuse: Reuse[];
  workload: { plan_argv: string[] | null; tenfold_plan_argv: string[] | null };
  misfits: string[];
  losses: string[];
  assumptions: string[];
}

const showOf = (measure: Measure): ((value: number) => string) => (measure === "pause_s" ? seconds : number);

function rates(arrivals: Arrivals): HTMLElement {
  const { busiest_start_s: start, busiest_duration_s: length } = arrivals;
  const events = length < arrivals.duration_s ? [start, start + length] : [];
  return card(
    `Over the ${seconds(arrivals.duration_s)} of the trace`,
    seriesCharts({ rows: arrivals.time_series, time: (row) => row.start_s, events }, [
      { title: "Requests a second", lines: { arriving: (row) => row.arrivals_per_s } },
    ]),
    events.length > 0 &&
      note(`Dotted upright lines mark the busiest ${seconds(length)}, from which the workload takes its rate.`),
  );
}

function reuse(points: Reuse[]): HTMLElement {
  const sizes = points.map((point) => point.cache_tokens);
  const options = (width: number): Plot.PlotOptions => ({
    marginTop: 8,
    marginBottom: 22,
    x: doublings(sizes, width, compact),
    y: { ...axis(null), ticks: 3, tickFormat: (ratio: number) => percent(ratio, 0) },
    marks: lineMarks(points, (point) => point.cache_tokens, { found: (point) => point.prefix_hit_ratio }),
  });
  return card(
    "Reuse against cache size",
    chart("Reuse against cache size", 175, options),
    note("The share of prompt tokens found in one cache of so many tokens that serves every request."),
  );
}

function percentiles({ recorded, drawn }: Described, measure: Measure): HTMLElement {
  // A log scale has no place for 0.
  const of = (profile: Profile) => (rank: Rank) => profile[measure]?.[`p${rank}`] || null;
  const lines: Lines<Rank> = { trace: of(recorded), drawn: of(drawn) };
  const values = RANKS.flatMap((rank) => Object.values(lines).map((line) => line(rank) ?? 0));
  const title = MEASURES[measure] + (measure === "pause_s" ? ", s" : "");
  const options = (): Plot.PlotOptions => ({
    marginTop: 8,
    marginBottom: 22,
    x: { label: null, domain: [0, 100], ticks: [10, 50, 90], tickFormat: (rank: number) => `p${rank}` },
    y: decades(values, compact),
    marks: lineMarks([...RANKS], (rank) => rank, lines),
  });
  return seriesFrame({ title, lines: {} }, [lineLegend(lines), chart(title, 170, options)]);
}

function lengths(result: Described): HTMLElement {
  const { recorded, drawn } = result;
  const measures = (Object.keys(MEASURES) as Measure[]).filter(
    (measure, at) => recorded[measure] && (recorded.pause_s !== null || at < 3),
  );
  const cell = (profile: Profile, key: keyof Percentiles) => (measure: Measure) =>
    showOf(measure)(profile[measure]?.[key] ?? 0);
  return card(
    "The trace, and what the fitted workload draws",
    el(
      "div.series",
      {},
      measures.filter((measure) => measure !== "first_input_tokens").map((measure) => percentiles(result, measure)),
    ),
    table(
      measures,
      ["Measure", (measure) => MEASURES[measure], "text"],
      ["Mean", cell(recorded, "mean")],
      ["p50", cell(recorded, "p50")],
      ["p90", cell(recorded, "p90")],
      ["p99", cell(recorded, "p99")],
      ["Largest", cell(recorded, "max")],
      ["Drawn mean", cell(drawn, "mean")],
      ["Drawn p50", cell(drawn, "p50")],
    ),
    recorded.pause_s &&
      note(
        `Of later turns, ${percent(recorded.compaction_ratio)} compact their history and ${percent(recorded.edit_ratio)} edit it.`,
        recorded.subagent_request_ratio > 0 &&
          ` Sub-agents send ${percent(recorded.subagent_request_ratio)} of the requests.`,
      ),
  );
}

function commands({ plan_argv: today, tenfold_plan_argv: tenfold }: Described["workload"]): Child {
  if (!today) return note("--out FILE.toml writes a workload that draws more like it.");
  return [
    el("h3", {}, "With your model and targets, this plans for it"),
    commandLine(shellCommand(today)),
    tenfold && [el("h3", {}, "And this for ten times as much"), commandLine(shellCommand(tenfold))],
  ];
}

export function workloadReport(result: Described): Child {
  const { arrivals, recorded } = result;
  const sessions = counted(result.sessions, result.sessions_inferred ? "inferred session" : "session");
  const median = (measure: Measure): string => showOf(measure)(recorded[measure]?.p50 ?? 0);
  const mean = (measure: Measure): string => `mean ${showOf(measure)(recorded[measure]?.mean ?? 0)}`;
  return [
    heading(
      "A trace, and a workload like it",
      joined(result.trace_format, `${number(result.input_tokens)} tokens in and ${number(result.output_tokens)} out`),
    ),
    answer(
      counted(result.requests, "request") + (recorded.pause_s ? ` in ${sessions}` : ""),
      figures(
        arrivals !== null && ["Requests a second", number(arrivals.mean_requests_per_s)],
        ["Median prompt", median("input_tokens"), mean("input_tokens")],
        ["Median answer", median("output_tokens"), mean("output_tokens")],
        recorded.pause_s !== null && ["Median pause", median("pause_s"), mean("pause_s")],
        result.reuse.length > 0 && ["Reused", percent(recorded.reuse_ratio), "of prompt tokens, by an endless cache"],
      ),
      shortfalls(result.misfits),
      commands(result.workload),
    ),
    columns(arrivals && rates(arrivals), result.reuse.length > 0 && reuse(result.reuse)),
    lengths(result),
    list("Not read", result.losses),
    list("Assumptions", result.assumptions),
  ];
}
