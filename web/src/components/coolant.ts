// A rack's coolant loop, for site's report and the live page.
import { type Child, el } from "../dom";
import { celsius, kilowatts, quantity } from "../format";

export interface CooledRack {
  liquid_kw: number;
  gpu_c: number | null;
  supply_c: number | null;
  return_c: number | null;
  flow_lpm: number | null;
  pressure_drop_kpa: number | null;
}

export function coolantLoop(rack: CooledRack, rackName: string, cdu: Child): HTMLElement {
  return el(
    "div.loop",
    {},
    el("div.unit", {}, cdu),
    el(
      "div.pipes",
      { "data-still": !rack.flow_lpm },
      el("div.supply", {}, "Supply ", el("b", {}, celsius(rack.supply_c))),
      el("div.note", {}, quantity(rack.flow_lpm, "L/min")),
      el("div.return", {}, "Return ", el("b", {}, celsius(rack.return_c))),
    ),
    el(
      "div.unit",
      {},
      el("b", {}, rackName),
      el("span", {}, `${kilowatts(rack.liquid_kw)} to liquid`),
      el("span", {}, `GPUs at ${celsius(rack.gpu_c)}`),
      el("span", {}, `${quantity(rack.pressure_drop_kpa, "kPa")} across`),
    ),
  );
}
