import { bars } from "../components/bars";
import {
  answer,
  badge,
  card,
  commandLine,
  type Figure,
  figures,
  heading,
  list,
  note,
  shortfalls,
} from "../components/blocks";
import { cliff, type CliffCurve } from "../components/cliff";
import { frontier, type Plan } from "../components/frontier";
import { servingDetails, servingFigures, targetsBadge } from "../components/serving";
import { type Child, el } from "../dom";
import { counted, dollars, joined, kilowatts, milliseconds, number, quantity, ratio, shellCommand } from "../format";
import {
  assumptionsOf,
  describeDeployment,
  describeLoad,
  describeSetup,
  describeTargets,
  type Load,
  objectionsOf,
  type Targets,
} from "../serving";

interface Cap {
  power_cap_w: number;
  racks: number;
  output_tok_s: number;
}

interface SystemPlans {
  system: string;
  evaluated: number;
  simulated: number;
  best: Plan | null;
  nearest: Plan | null;
  untried: Plan | null;
  untried_gain_ratio: number | null;
  capacity_requests_per_s: number | null;
  spread: Plan | null;
  fails_when_spread: boolean;
  after_loss: { part: string; deployment: string | null; meets_targets: boolean }[];
  gains: { option: string; value: string; gain_ratio: number }[];
  cliff: CliffCurve[];
  recovers_from_cold: boolean | null;
  refusal: string | null;
  frontier: Plan[];
  error: string | null;
  losses: string[];
  hints: string[];
  site?: (Cap & { caps: Cap[] }) | null;
}

interface Comparison {
  system: string;
  baseline: string;
  tokens_per_gpu_paid_ratio: number;
  tokens_per_joule_ratio: number | null;
  tokens_per_usd_ratio: number | null;
}

export interface PlanResult {
  objective: "cheapest" | "most_output";
  model: string;
  load: Load | null;
  targets: Targets;
  site_power_kw?: number;
  results: SystemPlans[];
  comparisons: Comparison[];
}

function shownPlan(plans: SystemPlans): Plan | null {
  return plans.best ?? plans.nearest;
}

function isSame(a: Plan, b: Plan | null): boolean {
  return b !== null && shellCommand(a.argv) === shellCommand(b.argv);
}

function title(plan: Plan): string {
  return describeDeployment(plan) + (plan.concurrency === null ? "" : `, for ${counted(plan.concurrency, "client")}`);
}

function showGain(ratio: number): string {
  return ratio > 0 ? `${ratio.toFixed(2)} times the load for each GPU` : "no plan";
}

// What a buyer asks next.
function margins(plans: SystemPlans, best: Plan): Child {
  const { capacity_requests_per_s: capacity, spread, untried } = plans;
  const losses = plans.after_loss.filter(({ part }) => part === "tray" || best.racks > 1);
  const [holds, fails] = describeTargets(best.targets)
    ? ["meets the targets", "does not hold the targets"]
    : ["carries this load", "cannot carry this load"];
  const lines = [
    capacity !== null && `It holds up to ${counted(capacity, "request")} a second, confirmed on further seeds.`,
    plans.fails_when_spread && "With lengths spread as real traffic's are, it misses the targets at any rate.",
    spread &&
      `With lengths spread as real traffic's are, it carries ${counted(spread.requests_per_s, "request")} a second${spread.meets_targets ? "" : ", and misses the targets"}.`,
    plans.recovers_from_cold === false &&
      "After an outage, cache misses sustain themselves; readmit sessions gradually, or add a tier that holds them all.",
    ...losses.map(({ part, deployment, meets_targets }) =>
      deployment === null
        ? `If a ${part} fails, nothing serves until its workers restart.`
        : `If a ${part} fails, ${deployment} is left, and ${meets_targets ? holds : fails}.`,
    ),
    ...plans.gains.map(({ option, value, gain_ratio }) => `${option} ${value}: roughly ${showGain(gain_ratio)}.`),
    untried && `Untried: ${describeDeployment(untried)} would give ${showGain(plans.untried_gain_ratio ?? 0)}.`,
  ];
  return el(
    "ul.margins",
    {},
    lines.map((line) => line && el("li", {}, line)),
  );
}

function confidence({ evidence, extrapolated, interval_80: { mean_tpot_ms: tpot } }: Plan): Figure {
  const basis = evidence === "untried" ? "Untried" : extrapolated ? "Extrapolated" : "Like fitted runs";
  const span = tpot && `${milliseconds(tpot.low)} to ${milliseconds(tpot.high)} a token, at 80%`;
  return ["How sure", basis, span ? span + (extrapolated ? "; it may be wider" : "") : ""];
}

function systemAnswer(plans: SystemPlans): HTMLElement {
  const plan = shownPlan(plans);
  const refusal = shortfalls(plans.refusal === null ? [] : [plans.refusal]);
  if (!plan) return answer([`${plans.system} `, badge("no", "No plan")], refusal);
  const racks = `${counted(plan.racks, "rack")} of ${plans.system}, using ${counted(plan.gpus, "GPU")}, ${plan.racks === 1 ? "carries" : "carry"}`;
  const load = `${counted(plan.requests_per_s, "request")} a second for ${dollars(plan.usd_per_hour)} an hour`;
  const { spread } = plans;
  const isLess = spread && spread.meets_targets && spread.requests_per_s < plan.requests_per_s;
  return answer(
    plans.best
      ? [`${racks} ${load} `, targetsBadge(plan)]
      : [`${plans.system} `, badge("no", "No plan meets the targets")],
    refusal,
    !plans.best && el("p", {}, `The nearest is ${title(plan)}.`),
    figures(
      ["Racks", number(plan.racks), `${counted(plan.gpus, "GPU")} in use`],
      [
        "Requests a second",
        number(plan.requests_per_s),
        isLess
          ? `${number(spread.requests_per_s)} if lengths vary as real traffic's do`
          : `${quantity(plan.output_tok_s, "tok/s")} of output`,
      ],
      [
        "An hour",
        dollars(plan.usd_per_hour),
        `for ${counted(plan.gpus_paid, "GPU")}; ${dollars(plan.usd_per_million_output_tokens)} a million tokens out`,
      ],
      confidence(plan),
    ),
  );
}

function systemPlan(plans: SystemPlans): Child {
  const plan = shownPlan(plans);
  return (
    plan &&
    card(
      `The ${plans.best ? "best" : "nearest"} plan on ${plans.system}: ${title(plan)}`,
      note(joined(describeSetup(plan), `${number(plans.evaluated)} candidates screened, ${plans.simulated} simulated`)),
      plans.best && margins(plans, plans.best),
    )
  );
}

// Only plans that meet the targets can be compared fairly.
function sideBySide(best: Plan[], comparisons: Comparison[]): Child {
  const compare = (title: string, value: (plan: Plan) => number, show: (value: number) => string): HTMLElement =>
    el(
      "div",
      {},
      el("h3", {}, title),
      bars(best.map((plan) => ({ label: plan.system, value: value(plan), text: show(value(plan)) }))),
    );
  const sentence = (each: Comparison): HTMLElement => {
    const gain = (value: number | null, of: string): Child =>
      value !== null && [", ", el("b", {}, ratio(value)), ` ${of}`];
    return el(
      "p",
      {},
      `Against ${each.baseline}, ${each.system} gives `,
      el("b", {}, ratio(each.tokens_per_gpu_paid_ratio)),
      " the tokens per GPU paid for",
      gain(each.tokens_per_joule_ratio, "per joule"),
      gain(each.tokens_per_usd_ratio, "per dollar"),
      ".",
    );
  };
  return (
    best.length > 1 &&
    card(
      "The best plans side by side",
      comparisons.map(sentence),
      el(
        "div.thirds",
        {},
        compare("Tokens a second per GPU paid for", (plan) => plan.output_tok_s / plan.gpus_paid, number),
        compare("Joules per output token", (plan) => plan.joules_per_output_token ?? 0, number),
        compare("A million output tokens", (plan) => plan.usd_per_million_output_tokens ?? 0, dollars),
      ),
    )
  );
}

function sitePower({ system, site }: SystemPlans, power: number | undefined): Child {
  if (!site || site.output_tok_s === 0) return null;
  const racksAt = (cap: Cap): string => `${counted(cap.racks, "rack")} at ${quantity(cap.power_cap_w, "W")}`;
  const rows = site.caps.map((cap) => ({
    label: racksAt(cap),
    value: cap.output_tok_s,
    text: cap.output_tok_s > 0 ? quantity(cap.output_tok_s, "tok/s") : "no plan",
    isMarked: cap.power_cap_w === site.power_cap_w,
  }));
  return answer(
    `${kilowatts(power)} of ${system}: ${racksAt(site)} a GPU give ${number(site.output_tok_s)} tokens a second`,
    bars(rows),
    note(
      "Copies of the plan below, provisioned for every GPU at its cap and for the scale-out switches, whose power is assumed; cooling and brief peaks are extra. This is the most output, not the cheapest.",
    ),
  );
}

function pickedPlan(plan: Plan): Child {
  return [
    card(
      [`Picked: ${title(plan)}, on ${plan.system} `, targetsBadge(plan)],
      shortfalls(objectionsOf(plan)),
      servingFigures(plan),
      el("h3", {}, "The command that gives these figures"),
      commandLine(shellCommand(plan.argv)),
    ),
    servingDetails(plan),
    list("Assumptions", assumptionsOf(plan)),
  ];
}

function planQuestion(result: PlanResult): string {
  return joined(
    result.objective === "cheapest"
      ? "The cheapest deployment that carries the load"
      : "The most output from the budget",
    result.load ? describeLoad(result.load) : "a trace",
    describeTargets(result.targets) || "no latency targets",
  );
}

function planAnswer({ results, comparisons, targets, site_power_kw }: PlanResult): Child {
  const shown = results.flatMap((plans) => shownPlan(plans) ?? []);
  const best = results.flatMap((plans) => plans.best ?? []);
  const plans = results.flatMap((each) => {
    const own = shownPlan(each);
    const others = each.frontier.filter((plan) => !isSame(plan, own));
    return [...(own ? [own] : []), ...others].sort((a, b) => b.output_tok_s_per_gpu - a.output_tok_s_per_gpu);
  });
  const first = best[0] ?? shown[0];
  const [curve, picked] = first ? frontier({ plans, best, targets }, first, pickedPlan) : [];
  return [
    results.map((each) => sitePower(each, site_power_kw)),
    results.map(systemAnswer),
    sideBySide(best, comparisons),
    curve,
    results.map(systemPlan),
    results.map((each) => cliff(`TTFT against sessions, for that plan on ${each.system}`, each.cliff, targets)),
    list(
      "Not served",
      results.flatMap((each) => each.losses),
    ),
    list(
      "Hints",
      results.flatMap((each) => each.hints),
    ),
    picked,
  ];
}

export function planReport(result: PlanResult): Child {
  return [heading(`Serving ${result.model}`, planQuestion(result)), planAnswer(result)];
}
