import { bars, shares } from "../components/bars";
import { answer, badge, card, columns, figures, heading, list, note, table, type Verdict } from "../components/blocks";
import { coolantLoop, type CooledRack } from "../components/coolant";
import { type Child, el } from "../dom";
import { celsius, counted, joined, kilowatts, number, percent, quantity, signed } from "../format";

interface Check {
  name: string;
  title: string;
  status: "pass" | "fail" | "unknown";
  needed: string;
  available: string | null;
  margin_ratio: number | null;
  margin_k: number | null;
  max_racks: number | null;
  remedy: string | null;
}

interface Site extends CooledRack {
  site: string | null;
  system: string;
  racks: number;
  load_ratio: number;
  ready: boolean | null;
  max_racks: number | null;
  limited_by: string | null;
  max_racks_on_peak: number | null;
  it_kw: number;
  site_kw: number;
  pue: number;
  hottest_day_site_kw: number;
  hottest_day_pue: number;
  condition: string;
  gpu_w: number;
  rack_kw: number;
  rack_peak_kw: number;
  air_kw: number;
  parts: Record<string, number>;
  gpus_lost: number;
  faulted_racks: unknown[];
  checks: Check[];
  assumptions: string[];
  notice: string;
}

const VERDICTS: Record<Check["status"], Verdict> = { fail: "no", unknown: "unknown", pass: "yes" };
const POWER_PARTS = {
  gpus_kw: "GPUs",
  cpus_kw: "CPUs",
  trays_kw: "Trays",
  switches_kw: "Switches",
  conversion_kw: "Losses",
};

function room({ checks, max_racks, max_racks_on_peak, limited_by }: Site): Child {
  if (max_racks === null) return null;
  const isBound = max_racks > 0 && checks.some((check) => check.status === "unknown");
  const limit = checks.find((check) => check.name === limited_by)?.title;
  return el(
    "p",
    {},
    `Room for ${isBound ? "at most " : ""}${counted(max_racks, "rack")}; the limit is “${limit}”.`,
    max_racks_on_peak !== null &&
      max_racks_on_peak < max_racks &&
      ` Room for ${number(max_racks_on_peak)} if the supply must carry every rack's peak at once.`,
  );
}

function verdict(site: Site): HTMLElement {
  const having = (status: Check["status"]): Check[] => site.checks.filter((check) => check.status === status);
  const tally = `${having("pass").length} passed, ${having("fail").length} failed, ${having("unknown").length} unknown`;
  const mark =
    site.ready === null
      ? badge("unknown", "Not known to be ready")
      : site.ready
        ? badge("yes", "Ready")
        : badge("no", "Not ready");
  return answer(
    [mark, ` ${tally}`],
    room(site),
    having("fail").map(({ title, needed, available, remedy }) =>
      el(
        "p.problem",
        {},
        el("b", {}, `${title}: `),
        `needs ${needed}, has ${available}. `,
        remedy && `Remedy: ${remedy}.`,
      ),
    ),
    figures(
      ["Site, over a year", kilowatts(site.site_kw), `PUE ${site.pue.toFixed(2)}; IT ${kilowatts(site.it_kw)}`],
      ["Hottest day", kilowatts(site.hottest_day_site_kw), `PUE ${site.hottest_day_pue.toFixed(2)}`],
      [
        site.faulted_racks.length > 0 ? "Worst rack" : "Each rack",
        kilowatts(site.rack_kw),
        `peak ${kilowatts(site.rack_peak_kw)}`,
      ],
      ["GPUs", celsius(site.gpu_c), `at ${quantity(site.gpu_w, "W")}, ${site.condition}`],
      site.faulted_racks.length > 0 && [
        "GPUs lost",
        number(site.gpus_lost),
        `in ${counted(site.faulted_racks.length, "rack")} with faults`,
      ],
    ),
    note(site.notice),
  );
}

function limits({ checks, limited_by, racks }: Site): Child {
  const rows = checks
    .flatMap(({ title, max_racks, name }) =>
      max_racks === null
        ? []
        : { label: title, value: max_racks, text: counted(max_racks, "rack"), isMarked: name === limited_by },
    )
    .sort((a, b) => a.value - b.value);
  return rows.length > 0 && card("The racks that each limit allows", note(`You ask for ${number(racks)}.`), bars(rows));
}

function rackCards(site: Site): Child {
  if (site.rack_kw === 0) return null;
  return columns(
    card("Where a rack's power goes", shares(site.parts, POWER_PARTS, kilowatts)),
    card(
      "Where its heat goes",
      shares({ liquid: site.liquid_kw, air: site.air_kw }, { liquid: "Liquid", air: "Air" }, kilowatts),
      site.supply_c !== null && coolantLoop(site, "Rack", el("b", {}, "CDU")),
    ),
  );
}

function margin({ margin_ratio, margin_k }: Check): string {
  if (margin_ratio !== null) return signed(margin_ratio, (ratio) => percent(ratio, 0));
  return margin_k === null ? "" : signed(margin_k, (kelvins) => `${kelvins.toFixed(1)} K`);
}

export function siteReport(site: Site): Child {
  const racks = `${counted(site.racks, "rack")} of ${site.system}`;
  const worstFirst = Object.keys(VERDICTS).flatMap((status) => site.checks.filter((check) => check.status === status));
  return [
    heading(site.site ?? racks, joined(site.site && racks, `${percent(site.load_ratio)} load`)),
    verdict(site),
    limits(site),
    rackCards(site),
    card(
      "Checks",
      table(
        worstFirst,
        ["Result", (check) => badge(VERDICTS[check.status], check.status), "text"],
        ["Check", (check) => check.title, "text"],
        ["Needs", (check) => check.needed],
        ["Has", (check) => check.available],
        ["Margin", margin],
        worstFirst.some((check) => check.remedy) && ["To do", (check) => check.remedy, "prose"],
      ),
    ),
    list("Assumptions", site.assumptions),
  ];
}
