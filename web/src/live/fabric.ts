// One rack's NVLink wiring: every compute tray reaches every switch tray.
import { note } from "../components/blocks";
import { traysOf } from "../components/rack";
import { type Child, el, svg } from "../dom";
import { number } from "../format";
import { simplePart } from "./parts";
import { type State, switchTraysOf } from "./state";

interface TrayLinks {
  index: number;
  live: number;
  all: number;
}

function linksOf({ shape, gpus }: State, index: number): TrayLinks {
  const own = gpus.slice(index * shape.gpus_per_tray, (index + 1) * shape.gpus_per_tray);
  return { index, live: own.reduce((sum, gpu) => sum + gpu.live_links, 0), all: own.length * shape.links_per_gpu };
}

function trayBox({ index, live, all }: TrayLinks): HTMLElement {
  const title = `Tray ${index}: ${live} of ${all} links up`;
  return el(
    "span.port",
    { title, "data-down": live < all },
    String(index),
    live < all && el("b", {}, live === 0 ? "✕" : `−${all - live}`),
  );
}

export function fabric(state: State, rack: number): Child {
  const trays = traysOf(state.shape, rack)
    .map((tray) => linksOf(state, tray))
    .filter((tray) => tray.all > 0);
  const switches = switchTraysOf(state, rack);
  const across = (at: number, count: number): number => (100 * (at + 0.5)) / count;
  const wires = switches.flatMap((each, top) =>
    trays.map((tray, bottom) =>
      svg("path", {
        d: `M${across(top, switches.length)} 0L${across(bottom, trays.length)} 100`,
        "data-down": !each.is_up || tray.live === 0,
      }),
    ),
  );
  const total = (key: "live" | "all"): string => number(trays.reduce((sum, tray) => sum + tray[key], 0));
  return [
    switches.length > 0 && [
      el(
        "div.ports",
        {},
        switches.map((each) => simplePart("switch-tray", each, `S${each.index}`)),
      ),
      svg("svg", { class: "wires", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, wires),
    ],
    el("div.ports", {}, trays.map(trayBox)),
    note(
      `${total("live")} of ${total("all")} links are up. `,
      switches.length > 0 ? "Switch trays above, compute trays below." : "Each server has its own switches.",
    ),
  ];
}
