// One deployment under one load: what estimate, replay and each point of a plan show.
import { type Child, el } from "../dom";
import { bytes, capitalised, counted, dollars, kilowatts, milliseconds, number, percent, quantity } from "../format";
import {
  describeDeployment,
  describeTargets,
  type FaultEvent,
  type Interval,
  type Latency,
  objectionsOf,
  type Pool,
  type Serving,
  type Step,
} from "../serving";
import { bars, shares } from "./bars";
import { answer, badge, card, type Column, columns, figures, note, shortfalls, table } from "./blocks";
import { placement } from "./placement";
import { seriesCharts } from "./series";

const STEP_PARTS = {
  attention_ms: "Attention",
  projections_ms: "Projections",
  experts_ms: "Experts",
  head_ms: "Head",
  pointwise_ms: "Pointwise",
  communication_ms: "Transfers",
  host_ms: "Host",
};
const MEMORY_PARTS = {
  weight_bytes: "Weights",
  scale_bytes: "Scales",
  activation_bytes: "Activations",
  buffer_bytes: "Buffers",
  runtime_bytes: "Runtime",
  cache_bytes: "Cache",
};

const TIERS = {
  hbm: "The GPU's HBM",
  peer: "NVLink peers",
  grace: "CPU memory",
  cluster: "Other workers",
  ssd: "SSD",
};

export function servingFigures(serving: Serving): Child {
  const { interval_80: intervals } = serving;
  const span = (interval: Interval, show: (value: number) => string): string =>
    interval ? `80%: ${show(interval.low)} to ${show(interval.high)}` : "";
  return [
    figures(
      ["Output", quantity(serving.output_tok_s, "tok/s"), span(intervals.output_tok_s, number)],
      ["Mean TTFT", milliseconds(serving.ttft_ms?.mean), span(intervals.mean_ttft_ms, milliseconds)],
      ["Mean TPOT", milliseconds(serving.tpot_ms?.mean), span(intervals.mean_tpot_ms, milliseconds)],
      serving.open_sessions !== null && ["Sessions", number(serving.open_sessions), "open at once"],
      ["GPUs", number(serving.gpus), `${number(serving.output_tok_s_per_gpu)} tok/s each`],
      ["Power", kilowatts(serving.power_kw), `${number(serving.joules_per_output_token)} J per output token`],
      [
        "Million output tokens",
        dollars(serving.usd_per_million_output_tokens),
        `${dollars(serving.usd_per_hour)}/h for ${counted(serving.gpus_paid, "GPU")}`,
      ],
    ),
    serving.output_tok_s > 0 &&
      el(
        "p",
        {},
        el("b", {}, `Bottleneck: ${serving.bottleneck.replaceAll("_", " ")}. `),
        `${capitalised(serving.bottleneck_reason)}.`,
      ),
    serving.evidence === "untried" &&
      el("p", {}, badge("warning", "Untried"), ` No measured run or recipe has such pools on ${serving.engine}.`),
    serving.extrapolated &&
      el(
        "p",
        {},
        badge("warning", "Extrapolated"),
        " No fitted run is like this one, so its error may be wider than the 80% intervals. The assumptions say why.",
      ),
  ];
}

export function targetsBadge(serving: Serving): Child {
  if (serving.starts === false) return badge("no", "Does not start");
  const hasTargets = describeTargets(serving.targets) !== "";
  if (serving.meets_targets) return hasTargets && badge("yes", "Meets the targets");
  return badge("no", hasTargets ? "Misses the targets" : "Cannot carry the load");
}

export function servingAnswer(serving: Serving, ...more: Child[]): HTMLElement {
  const headline = `${describeDeployment(serving)} gives ${number(serving.output_tok_s)} tokens a second `;
  return answer([headline, targetsBadge(serving)], shortfalls(objectionsOf(serving)), servingFigures(serving), more);
}

function latencies(serving: Serving): HTMLElement {
  const rows = Object.entries({
    "First token (TTFT)": serving.ttft_ms,
    "Per token (TPOT)": serving.tpot_ms,
    "Between tokens (ITL)": serving.itl_ms,
    "Whole request": serving.e2e_latency_ms,
  });
  const statistics = (["mean", "p50", "p90", "p99"] as const).map((name): Column<[string, Latency | null]> => [
    name,
    ([, times]) => milliseconds(times?.[name]),
  ]);
  return card(
    "Latency",
    table(rows, ["Time", ([name]) => name, "text"], ...statistics),
    note(
      `${counted(serving.requests_per_s, "request")} a second, with ${number(serving.running)} running and ${number(serving.waiting)} waiting on average.`,
    ),
  );
}

function cacheHits({ prefix_hit_ratio: all, prefix_hit_ratio_by_tier: byTier }: Serving): Child {
  const rows = Object.entries(TIERS)
    .map(([key, label]) => ({ label, value: byTier[key] ?? 0 }))
    .concat({ label: "Computed", value: 1 - all })
    .filter(({ value }) => value > 0)
    .map((row) => ({ ...row, text: percent(row.value) }));
  return all > 0 && card(`${percent(all)} of prompt tokens come from the prefix cache`, bars(rows, 1));
}

function steps(pool: Pool): Child {
  const draw = (name: string, step: Step | null): Child =>
    step && [
      el("h3", {}, `${name}: ${milliseconds(step.time_ms)} for ${counted(step.tokens_per_rank, "token")}`),
      shares(step, STEP_PARTS, milliseconds),
    ];
  const names = {
    prefill: "Prefill step",
    decode: "Recompute step",
    aggregated: "Step with prefill",
    encode: "Encode step",
  };
  return [draw(names[pool.role], pool.prefill_step), draw("Decode step", pool.decode_step)];
}

function memory(pool: Pool): Child {
  const offloaded = pool.memory_per_gpu.offloaded_bytes;
  return [
    el("h3", {}, `${capitalised(pool.role)} workers, ${pool.workers}x${pool.layout}`),
    shares(pool.memory_per_gpu, MEMORY_PARTS, bytes),
    note(
      `Busy ${percent(pool.busy_ratio, 0)} of the time. A worker caches ${number(pool.cache_tokens_per_worker)} tokens.`,
      offloaded > 0 && ` ${bytes(offloaded)} of the weights are in CPU memory.`,
    ),
  ];
}

function eventTable(events: FaultEvent[]): HTMLElement {
  const text = (event: FaultEvent): string =>
    event.text + (event.after_run && event.kind !== "not_reached" ? " (after the run)" : "");
  return table(events, ["Time", (event) => `${event.time_s.toFixed(1)} s`], ["Event", text, "prose"]);
}

function faults({ faults, lost }: Serving): Child {
  if (!faults) return null;
  const heat = [...new Set(faults.heat.map(({ rack }) => rack))].map((rack) =>
    seriesCharts({ rows: faults.heat.filter((row) => row.rack === rack), time: (row) => row.time_s, events: [] }, [
      { title: `GPUs of rack ${rack}, °C`, lines: { GPUs: (row) => row.gpu_c } },
    ]),
  );
  return card(
    "Faults",
    el(
      "p",
      {},
      `Requests interrupted: ${number(faults.interrupted)}; completed on a retry: ${number(faults.completed_on_retry)}; lost: ${number(lost)}.`,
    ),
    el("div.log", {}, eventTable(faults.events)),
    heat,
  );
}

export function servingDetails(serving: Serving): Child {
  return [
    faults(serving),
    columns(
      el("div.stack", {}, latencies(serving), cacheHits(serving), placement(serving)),
      el(
        "div.stack",
        {},
        card("Where the time goes", note("A mean step, on the busiest rank."), serving.pools.map(steps)),
        card("Where a GPU's memory goes", serving.pools.map(memory)),
      ),
    ),
  ];
}
