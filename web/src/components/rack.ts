// A rack from the front: a row for each tray, and in it a cell for each GPU.
import { type Child, el, range } from "../dom";
import type { Role } from "../serving";

export interface Shape {
  gpus_per_tray: number;
  trays_per_rack: number;
  gpus_per_domain: number;
}

// Trays and GPUs are numbered over the whole cluster, as faults name them.
export interface RackParts {
  gpu: (index: number) => Child;
  tray?: (index: number) => Child;
  shelves?: Child;
  switches?: Child;
}

const ROLE_LETTERS: Record<Role, string> = { prefill: "P", decode: "D", aggregated: "W", encode: "E" };
// An NVL72 has ten compute trays on one side of its switch trays and eight on the other.
const SHARE_ABOVE_SWITCHES = 10 / 18;

export function workerName(role: Role, index: number): string {
  return `${ROLE_LETTERS[role]}${index}`;
}

export function gpusPerRack(shape: Shape): number {
  return shape.gpus_per_tray * shape.trays_per_rack;
}

function traysOf(shape: Shape, rack: number): number[] {
  return range(shape.trays_per_rack).map((at) => rack * shape.trays_per_rack + at);
}

export function rackFront(shape: Shape, rack: number, parts: RackParts): HTMLElement {
  const rows = traysOf(shape, rack).map((tray) => {
    const gpus = range(shape.gpus_per_tray).map((at) => parts.gpu(tray * shape.gpus_per_tray + at));
    return el("div.tray", {}, parts.tray?.(tray) ?? el("span.slot", {}, String(tray)), el("div.gpus", {}, gpus));
  });
  const above = Math.ceil(rows.length * SHARE_ABOVE_SWITCHES);
  return el("div.rack", {}, parts.shelves, rows.slice(0, above), parts.switches, rows.slice(above));
}
