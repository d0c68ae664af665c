// One rack from the front, with each GPU's load, power and temperature.
import { note } from "../components/blocks";
import { rackFront, workerName } from "../components/rack";
import { type Child, el } from "../dom";
import { bytes, celsius, joined, kilowatts, percent, quantity } from "../format";
import { partButton, simplePart } from "./parts";
import { type Gpu, hasFault, type State, switchTraysOf } from "./state";

function gpuCell(state: State, gpu: Gpu): HTMLElement {
  const worker = state.workers.find((each) => each.index === gpu.worker);
  const isDown = gpu.state === "failed" || gpu.state === "off";
  const isSlowed = !isDown && gpu.clock_ratio < 0.995;
  const title = joined(
    `GPU ${gpu.index}: ${gpu.state}`,
    worker && `${worker.role} worker ${worker.index}`,
    gpu.xid !== null && `XID ${gpu.xid}`,
    `load ${percent(gpu.utilization, 0)}`,
    quantity(gpu.power_w, "W"),
    celsius(gpu.temperature_c),
    `clock ${percent(gpu.clock_ratio, 0)}`,
    `${bytes(gpu.memory_used_bytes)} used`,
    `${gpu.live_links} of ${state.shape.links_per_gpu} links`,
  );
  const load = `${worker ? workerName(worker.role, worker.index) : ""} ${percent(gpu.utilization, 0)}`;
  return partButton(
    { faults: [`gpu:${gpu.index}`], title, isDown },
    { "data-gpu": gpu.state, "data-role": worker?.role, style: `--load: ${percent(gpu.utilization, 0)}` },
    el("b", {}, isDown && "✕ ", gpu.state === "serving" ? load : gpu.state, isSlowed && " ▼"),
    el(
      "span",
      { "data-hot": gpu.temperature_c >= state.gpu_throttle_c },
      `${Math.round(gpu.power_w)}W ${Math.round(gpu.temperature_c)}°`,
    ),
  );
}

function trayLabel(state: State, tray: number): HTMLElement {
  const leaks = state.leaks.includes(tray);
  const isDown = leaks || hasFault(state, `tray:${tray}`);
  const faults = state.cdus.length > 0 ? [`tray:${tray}`, `leak:${tray}`] : [`tray:${tray}`];
  const title = `Tray ${tray}${leaks ? ": leaking" : isDown ? ": failed" : ""}`;
  return partButton({ faults, title, isDown }, {}, leaks ? "leak" : String(tray));
}

function partRow(label: string, parts: HTMLElement[]): Child {
  return parts.length > 0 && el("div.bank", {}, el("span", {}, label), el("div", {}, parts));
}

export function elevation(state: State, rack: number): Child {
  const shelves = state.shelves
    .filter((shelf) => shelf.rack === rack)
    .map((shelf) => simplePart("shelf", shelf, shelf.is_up ? kilowatts(shelf.power_kw) : "down"));
  const switches = switchTraysOf(state, rack).map((tray) => simplePart("switch-tray", tray, String(tray.index)));
  const front = rackFront(state.shape, rack, {
    gpu: (index) => state.gpus[index] && gpuCell(state, state.gpus[index]),
    tray: (index) => trayLabel(state, index),
    shelves: partRow("Power shelves", shelves),
    switches: partRow("Switch trays", switches),
  });
  return [
    front,
    note(
      "A row is a tray. A cell is a GPU: its worker (P prefill, D decode, W both), load, watts and °C; ▼ marks a lowered clock. Click any part to fail or repair it.",
    ),
  ];
}
