import { note } from "../components/blocks";
import { coolantLoop } from "../components/coolant";
import { type Child, el } from "../dom";
import { percent } from "../format";
import { simplePart } from "./parts";
import type { Cdu, State } from "./state";

function cduParts(cdu: Cdu): Child {
  const pumps = cdu.pumps.map((pump) =>
    simplePart("pump", pump, `Pump ${pump.index}: ${pump.is_up ? percent(pump.speed_ratio, 0) : "down"}`),
  );
  return [simplePart("cdu", cdu, el("b", {}, `CDU ${cdu.index}`)), pumps];
}

export function cooling(state: State, index: number): Child {
  const rack = state.racks[index];
  const cdus = state.cdus.filter((cdu) => cdu.racks.includes(index));
  if (!rack || cdus.length === 0) return note("This system is cooled by air.");
  return [
    coolantLoop(rack, `Rack ${index}${rack.is_up ? "" : " is off"}`, cdus.map(cduParts)),
    state.leaks.map((tray) => el("p.problem", {}, `Tray ${tray} is leaking.`)),
  ];
}
