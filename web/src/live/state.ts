// What GET /racktwin/v1/state answers.
import type { CooledRack } from "../components/coolant";
import type { Shape } from "../components/rack";
import type { FaultEvent, Latency, Role } from "../serving";

export interface Gpu {
  index: number;
  rack: number;
  worker: number | null;
  state: "serving" | "spare" | "loading" | "failed" | "off";
  utilization: number;
  power_w: number;
  temperature_c: number;
  clock_ratio: number;
  memory_used_bytes: number;
  live_links: number;
  xid: number | null;
}

export interface Worker {
  index: number;
  role: Role;
  layout: string;
  is_up: boolean;
  running: number;
  waiting: number;
  cache_usage: number;
}

export interface Part {
  index: number;
  is_up: boolean;
}

export interface Cdu extends Part {
  racks: number[];
  heat_kw: number;
  pumps: (Part & { speed_ratio: number })[];
}

export interface State {
  time_s: number;
  speedup: number;
  lag_s: number;
  is_lagging: boolean;
  model: string;
  system: string;
  engine: string;
  deployment: string;
  is_serving: boolean;
  power_cap_w: number | null;
  gpu_max_power_w: number;
  gpu_throttle_c: number;
  load: { concurrency: number; isl: number; osl: number };
  shape: Shape & { links_per_gpu: number };
  gpus: Gpu[];
  workers: Worker[];
  switch_trays: Part[];
  racks: (Part & CooledRack & { power_kw: number })[];
  cdus: Cdu[];
  shelves: (Part & { rack: number; power_kw: number })[];
  leaks: number[];
  faults: { part: string; since_s: number; xid: number | null }[];
  events: FaultEvent[];
  totals: Record<"requests_completed" | "requests_failed" | "running" | "waiting", number>;
  recent: { output_tok_s: number; requests_per_s: number; ttft_ms: Latency | null; tpot_ms: Latency | null };
  assumptions: string[];
}

export function hasFault(state: State, part: string): boolean {
  return state.faults.some((fault) => fault.part === part);
}

export function switchTraysOf({ switch_trays, racks }: State, rack: number): Part[] {
  const each = Math.ceil(switch_trays.length / racks.length);
  return switch_trays.slice(rack * each, (rack + 1) * each);
}

export function powerOf(state: State): number {
  return state.racks.reduce((sum, rack) => sum + rack.power_kw, 0);
}

export function hottestOf(state: State): number {
  return state.gpus.reduce((most, gpu) => Math.max(most, gpu.temperature_c), 0);
}
