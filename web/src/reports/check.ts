import * as Plot from "@observablehq/plot";
import { bars } from "../components/bars";
import { answer, badge, card, columns, figures, heading, list, note, table } from "../components/blocks";
import { axis, chart, lineLegend, type Lines } from "../components/chart";
import { againstSize } from "../components/message-sizes";
import { type Child, el } from "../dom";
import { binaryBytes, capitalised, counted, joined, type Maybe, number, percent } from "../format";

type Verdict = "pass" | "fail" | "inconclusive";

interface Row {
  bytes: number;
  busbw_bytes_per_s: Maybe;
  in_place_busbw_bytes_per_s: Maybe;
  expected_busbw_bytes_per_s: Maybe;
  speed_ratio: Maybe;
  in_place_speed_ratio: Maybe;
  wrong: number;
  judged: boolean;
}

interface Standing {
  speed_ratio: number;
  rank: number;
  among: number;
}

interface Log {
  name: string;
  verdict: Verdict;
  reason: string;
  system: string | null;
  device: string | null;
  nccl_version: string | null;
  hosts: string[];
  op: string | null;
  gpus: Maybe;
  compared_with: string | null;
  speed_ratio: Maybe;
  least_speeds: { median_ratio: number; largest_size_ratio: number; any_timing_ratio: number } | null;
  peers: Standing | null;
  rows: Row[];
  suspects: { cause: string; speed_ratio: number; fits: boolean; next_step: string }[];
  not_ruled_out: { cause: string }[];
  dead_links: string[];
  failure_lines: string[];
  notes: string[];
}

interface Check {
  verdict: Verdict;
  tally: Record<Verdict, number>;
  outliers: (Standing & { name: string })[];
  logs: Log[];
  skipped: string[];
}

// Beyond these, the cards of those that pass, and the charts in each card, are left out.
const MOST_IN_FULL = 5;
const MOST_CHARTS = 50;
const BADGES = { pass: "yes", fail: "no", inconclusive: "unknown" } as const;
const COLOURS = { pass: "var(--good)", fail: "var(--bad)", inconclusive: "var(--doubt)" };
const SYMBOLS = { pass: "circle", fail: "cross", inconclusive: "diamond" };

const gigabytes = (rate: Maybe): Maybe => (rate == null ? null : rate / 1e9);
const RATES: Lines<Row> = {
  "out of place": (row) => gigabytes(row.busbw_bytes_per_s),
  "in place": (row) => gigabytes(row.in_place_busbw_bytes_per_s),
  expected: (row) => gigabytes(row.expected_busbw_bytes_per_s),
};

const verdictBadge = (verdict: Verdict): HTMLElement => badge(BADGES[verdict], verdict);
const place = ({ rank, among }: Standing): string => `${number(rank)} of ${number(among)}`;
const testOf = (log: Log): string => joined(log.op, log.gpus != null && counted(log.gpus, "GPU"), log.system);

function spread(logs: Log[]): Child {
  const points = logs
    .flatMap(({ name, verdict, peers }) => (peers ? [{ name, verdict, speed: peers.speed_ratio }] : []))
    .sort((a, b) => a.speed - b.speed);
  const title = "Every log against its peers";
  const options = (): Plot.PlotOptions => ({
    marginLeft: 50,
    x: { label: "logs, from the slowest", labelArrow: "none", ticks: [], inset: 8 },
    y: { label: null, grid: true, nice: true, ticks: 5, tickFormat: (ratio: number) => percent(ratio) },
    color: { domain: Object.keys(COLOURS), range: Object.values(COLOURS) },
    symbol: { domain: Object.keys(SYMBOLS), range: Object.values(SYMBOLS), legend: true, fill: "color" },
    marks: [Plot.dot(points, { x: (_, at) => at, y: "speed", fill: "verdict", symbol: "verdict", title: "name" })],
  });
  return points.length > MOST_IN_FULL && card(title, chart(title, 240, options));
}

function outliers(result: Check): Child {
  const rows = result.outliers.map((each) => ({
    label: each.name,
    value: each.speed_ratio,
    text: `${percent(each.speed_ratio)} · ${place(each)}`,
  }));
  return (
    rows.length > 0 &&
    card(
      "Outliers, the slowest first",
      bars(rows, 1),
      note("Mean speed against a typical healthy run of the same test on as many GPUs, and the rank among those runs."),
    )
  );
}

function rates(log: Log, rows: Row[]): Child {
  const options = againstSize(rows, RATES, axis("busbw, GB/s"));
  return el("div", {}, lineLegend(RATES), chart(`Bus bandwidth of ${log.name}`, 190, options));
}

function lines(title: string, items: Child[]): Child {
  const listed = items.map((item) => el("li", {}, item));
  return items.length > 0 && [el("h3", {}, title), el("ul", {}, listed)];
}

function evidence(log: Log, hasChart: boolean): HTMLElement {
  const rows = log.rows.filter((row) => row.judged || row.wrong > 0);
  const judged = rows.filter((row) => row.judged && row.busbw_bytes_per_s != null);
  return card(
    [verdictBadge(log.verdict), ` ${log.name}`],
    el(log.verdict === "fail" ? "p.problem" : "p", {}, `${capitalised(log.reason)}.`),
    note(joined(testOf(log), log.device, log.nccl_version && `NCCL ${log.nccl_version}`)),
    log.hosts.length > 0 && note(`Hosts: ${log.hosts.join(", ")}`),
    rows.length > 0 &&
      columns(
        table(
          rows,
          ["Size", (row) => binaryBytes(row.bytes)],
          ["busbw, GB/s", (row) => number(gigabytes(row.busbw_bytes_per_s))],
          ["Expected", (row) => number(gigabytes(row.expected_busbw_bytes_per_s))],
          ["Speed", (row) => percent(row.speed_ratio)],
          ["In place", (row) => percent(row.in_place_speed_ratio)],
          rows.some((row) => row.wrong > 0) && ["Wrong", (row) => number(row.wrong)],
        ),
        hasChart && judged.length > 1 && rates(log, judged),
      ),
    lines(
      "From the log",
      log.failure_lines.map((line) => el("code", {}, line)),
    ),
    lines("Links", log.dead_links),
    lines(
      "Causes that would fit",
      log.suspects
        .filter((each) => each.fits)
        .map((each) => `${capitalised(each.cause)}, which leaves ${percent(each.speed_ratio)}: ${each.next_step}.`),
    ),
    lines(
      "Not ruled out",
      log.not_ruled_out.map((each) => capitalised(each.cause)),
    ),
    lines("Notes", log.notes),
  );
}

function criteria(logs: Log[]): string[] {
  const speeds = logs.flatMap(({ compared_with, least_speeds: least }) =>
    least
      ? `Against ${compared_with ?? ""}: at least ${percent(least.median_ratio)} at the median of each column, ` +
        `${percent(least.largest_size_ratio)} at the largest size, and ${percent(least.any_timing_ratio)} in every timing.`
      : [],
  );
  return [
    "The run reached its footer with every GPU and every large size that was expected, and with no wrong result or failure.",
    "A speed is the expected time over the measured time, for messages of 256 MiB or more. The model is fitted to published runs.",
    ...speeds,
    "Inconclusive is no fault found: the log does not show enough for a pass.",
  ];
}

export function checkReport(result: Check): Child {
  const { logs, tally } = result;
  const speedOf = (log: Log): number => log.peers?.speed_ratio ?? 1;
  const having = (verdict: Verdict): Log[] =>
    logs.filter((log) => log.verdict === verdict).sort((a, b) => speedOf(a) - speedOf(b));
  const open = [...having("fail"), ...having("inconclusive")];
  const isFew = logs.length <= MOST_IN_FULL;
  return [
    heading("Acceptance of racks", [...new Set(logs.map(testOf))].filter(Boolean).slice(0, 4).join("; ")),
    answer(
      [verdictBadge(result.verdict), ` ${number(tally.pass)} of ${counted(logs.length, "log")} passed`],
      figures(
        ["Pass", number(tally.pass)],
        ["Fail", number(tally.fail)],
        ["Inconclusive", number(tally.inconclusive)],
        logs.some((log) => log.peers) && ["Outliers", number(result.outliers.length), "slower than their peers"],
      ),
    ),
    !isFew &&
      open.length > 0 &&
      card(
        "To put right",
        table(
          open,
          ["Verdict", (log) => verdictBadge(log.verdict), "text"],
          ["Log", (log) => log.name, "text"],
          ["Finding", (log) => capitalised(log.reason), "prose"],
        ),
      ),
    logs.some((log) => log.peers) && columns(outliers(result), spread(logs)),
    (isFew ? logs : open).map((log, at) => evidence(log, at < MOST_CHARTS)),
    !isFew &&
      tally.pass > 0 &&
      card(
        "Passed",
        table(
          logs.filter((log) => log.verdict === "pass"),
          ["Log", (log) => log.name, "text"],
          ["Test", testOf, "text"],
          ["Speed", (log) => percent(log.speed_ratio)],
          ["Against", (log) => log.compared_with, "text"],
          ["Against its peers", (log) => percent(log.peers?.speed_ratio)],
          ["Rank", (log) => log.peers && place(log.peers)],
        ),
      ),
    list("What a pass means", criteria(logs)),
    list("Skipped, as no logs", result.skipped),
  ];
}
