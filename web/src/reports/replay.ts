import { card, heading, list, note } from "../components/blocks";
import { type Series, seriesCharts } from "../components/series";
import { servingAnswer, servingDetails } from "../components/serving";
import { type Child, el } from "../dom";
import { counted, joined, number, seconds } from "../format";
import { assumptionsOf, describeSetup, describeTargets, type Serving } from "../serving";

interface Interval {
  start_s: number;
  arrivals_per_s: number;
  completions_per_s: number;
  output_tok_s: number;
  mean_ttft_ms: number | null;
  running: number;
  waiting: number;
}

interface Replay extends Serving {
  requests: number;
  completed: number;
  rejected: number;
  skipped: number;
  losses: string[];
  input_tokens: number;
  output_tokens: number;
  duration_s: number;
  backlog: number;
  drain_s: number;
  time_series: Interval[];
}

const SERIES: Series<Interval>[] = [
  {
    title: "Requests a second",
    lines: { arriving: (row) => row.arrivals_per_s, done: (row) => row.completions_per_s },
  },
  { title: "Requests", lines: { running: (row) => row.running, waiting: (row) => row.waiting } },
  { title: "Output tokens a second", lines: { output: (row) => row.output_tok_s } },
  { title: "Mean TTFT of those done, ms", lines: { mean: (row) => row.mean_ttft_ms } },
];

export function replayReport(result: Replay): Child {
  const trace = `${counted(result.requests, "request")}, ${number(result.input_tokens)} tokens in and ${number(result.output_tokens)} out`;
  const events = result.faults?.events.map((event) => event.time_s) ?? [];
  const tally = `${number(result.completed)} completed, ${number(result.rejected)} rejected, ${number(result.skipped)} skipped and ${number(result.lost)} lost.`;
  const backlog = `The last arrival left ${number(result.backlog)} waiting, and all were done ${seconds(result.drain_s)} later.`;
  return [
    heading(
      `${result.model} on ${result.system}`,
      joined(describeSetup(result), trace, describeTargets(result.targets)),
    ),
    servingAnswer(result, el("p", {}, `${tally} ${backlog}`)),
    list("Not served", result.losses),
    result.time_series.length > 0 &&
      card(
        `Over the ${seconds(result.duration_s)} of the run`,
        events.length > 0 && note("Dotted upright lines mark the events under Faults."),
        seriesCharts({ rows: result.time_series, time: (row) => row.start_s, events }, SERIES),
      ),
    servingDetails(result),
    list("Assumptions", assumptionsOf(result)),
  ];
}
