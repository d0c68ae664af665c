// The serving keys, which estimate, replay and plan share, and their wording.
import type { Shape } from "./components/rack";
import { counted, dollars, joined, milliseconds, number } from "./format";

export type Role = "prefill" | "decode" | "aggregated" | "encode";

export interface Latency {
  mean: number;
  p50: number;
  p90: number;
  p99: number;
}

export interface Load {
  isl: string;
  osl: string;
  prefix_tokens: number;
  turns: number;
  concurrency: number | null;
  request_rate_per_s: number | null;
  requests: number | null;
}

export type Targets = Record<"ttft" | "tpot", { limit_ms: number; percentile: number | null } | null>;
export type Interval = { low: number; high: number } | null;
export type Step = { time_ms: number; tokens_per_rank: number } & Record<string, number>;

export interface Pool {
  role: Role;
  workers: number;
  layout: string;
  busy_ratio: number;
  max_batch_per_worker: number;
  cache_tokens_per_worker: number;
  memory_per_gpu: { offloaded_bytes: number } & Record<string, number>;
  decode_step: Step | null;
  prefill_step: Step | null;
}

export interface FaultEvent {
  time_s: number;
  kind: string;
  text: string;
  after_run?: boolean;
}

export interface Faults {
  interrupted: number;
  completed_on_retry: number;
  events: FaultEvent[];
  heat: { time_s: number; rack: number; gpu_c: number }[];
}

export interface Serving {
  model: string;
  system: string;
  engine: string;
  precision: string;
  kv_cache_dtype: string;
  deployment: string;
  replicas: number;
  gpus: number;
  gpus_paid: number;
  racks: number;
  ttft_ms: Latency | null;
  tpot_ms: Latency | null;
  itl_ms: Latency | null;
  e2e_latency_ms: Latency | null;
  output_tok_s: number;
  output_tok_s_per_gpu: number;
  output_tok_s_per_user: number | null;
  requests_per_s: number;
  running: number;
  waiting: number;
  open_sessions: number | null;
  prefix_hit_ratio: number;
  prefix_hit_ratio_by_tier: Record<string, number>;
  lost: number;
  targets: Targets;
  meets_targets: boolean;
  shortfalls: string[];
  power_kw: number;
  joules_per_output_token: number | null;
  usd_per_hour: number;
  usd_per_million_output_tokens: number | null;
  usd_per_gpu_hour: number;
  price_basis: string;
  bottleneck: string;
  bottleneck_reason: string;
  interval_80: Record<"mean_ttft_ms" | "mean_tpot_ms" | "output_tok_s", Interval>;
  starts: boolean | null;
  cannot_start: { pool: string; rule: string; mend: string }[];
  evidence: "measured" | "recipe" | "untried";
  extrapolated: boolean;
  assumptions: string[];
  pools: Pool[];
  placement: { role: Role; worker: number; domain: number; first_gpu: number; gpus: number }[];
  shape: Shape;
  faults?: Faults;
}

// "8xdep4 + dep32" becomes "prefill 8xdep4 + decode dep32".
export function describeDeployment({ deployment }: { deployment: string }): string {
  return deployment.replace(/([^ (]+) \+ (?!decode)/, "prefill $1 + decode ");
}

export function describeSetup(serving: Serving): string {
  return joined(
    serving.engine,
    `${serving.precision} weights, ${serving.kv_cache_dtype} cache`,
    `${dollars(serving.usd_per_gpu_hour)} per GPU-hour`,
  );
}

export function describeLoad(load: Load): string {
  const lengths = (text: string): string => {
    const ends = text.split(":").map(Number);
    if (ends.every(Number.isFinite)) return ends.map(number).join("–");
    // A table of percentiles goes by its ends.
    const table = /^0%:(\d+),.*:(\d+)$/.exec(text);
    return table ? lengths(table.slice(1).join(":")) : text;
  };
  const hasTurns = load.turns > 1;
  return joined(
    `${lengths(load.isl)} tokens in, ${lengths(load.osl)} out`,
    load.prefix_tokens > 0 && `${number(load.prefix_tokens)} shared`,
    hasTurns && counted(load.turns, "turn"),
    load.concurrency !== null && counted(load.concurrency, hasTurns ? "session" : "client"),
    load.request_rate_per_s !== null &&
      `${counted(load.request_rate_per_s, hasTurns ? "session" : "request")} a second`,
    load.requests === null ? "steady state" : counted(load.requests, "request"),
  );
}

// Empty where there are none.
export function describeTargets(targets: Targets): string {
  return Object.entries(targets)
    .flatMap(([name, target]) => {
      if (!target) return [];
      const statistic = target.percentile === null ? "mean" : `p${target.percentile}`;
      return `${statistic} ${name.toUpperCase()} within ${milliseconds(target.limit_ms)}`;
    })
    .join(", ");
}

// Why the answer is no, if it is.
export function objectionsOf({ engine, cannot_start, shortfalls }: Serving): string[] {
  const refusals = cannot_start.map(({ pool, rule, mend }) => `${engine} does not start ${pool}: ${rule}; ${mend}`);
  return [...refusals, ...shortfalls];
}

export function assumptionsOf(serving: Serving): string[] {
  return [...serving.assumptions, `prices: ${serving.price_basis}`];
}
