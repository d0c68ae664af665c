import * as Plot from "@observablehq/plot";
import { bars } from "../components/bars";
import { answer, card, columns, figures, heading, list, note, table } from "../components/blocks";
import { axis, chart, groups } from "../components/chart";
import type { Child } from "../dom";
import { bytes, number, percent } from "../format";

interface Score {
  name: string;
  perplexity: number;
  kl: number;
  kl_standard_error: number;
  top_token_agreement_ratio: number;
  kv_cache_dtype: string;
  bits_per_weight: number;
  weight_bytes: number;
}

interface Recipe extends Score {
  max_kl: number;
  rules: { precision: string; part: string; layers: number[] | null }[];
}

interface Precision {
  model: string;
  scored_tokens: number;
  formats: Score[];
  sensitivities: { layer: number; block: string; kl: number }[];
  recipe: Recipe | null;
  assumptions: string[];
}

const nats = (kl: number): string => kl.toFixed(4);

function scoreAnswer(headline: string, score: Score): HTMLElement {
  return answer(
    headline,
    figures(
      ["KL from FP32", nats(score.kl), `standard error ${nats(score.kl_standard_error)}`],
      ["Perplexity", score.perplexity.toFixed(2)],
      ["Same top token", percent(score.top_token_agreement_ratio)],
      ["Weights", bytes(score.weight_bytes), `${score.bits_per_weight.toFixed(2)} bits each`],
    ),
  );
}

function sensitivities({ sensitivities: blocks }: Precision): Child {
  const layers = [...new Set(blocks.map((each) => each.layer))];
  const options = (): Plot.PlotOptions => ({
    ...groups(blocks.map((each) => each.block)),
    marginLeft: 54,
    x: {
      label: "Layer",
      labelArrow: "none",
      inset: 8,
      ticks: layers.filter((_, at) => at % Math.ceil(layers.length / 10) === 0),
      tickFormat: number,
    },
    y: axis("KL"),
    marks: [
      Plot.ruleY([0], { strokeOpacity: 0.4 }),
      Plot.dot(blocks, { x: "layer", y: "kl", fill: "block", symbol: "block", r: 4 }),
    ],
  });
  return blocks.length > 0 && card("Each block alone in NVFP4", chart("Sensitivity by layer", 280, options));
}

function rules(recipe: Recipe): HTMLElement {
  return card(
    "The recipe",
    table(
      recipe.rules,
      ["Format", (rule) => rule.precision, "text"],
      ["Part", (rule) => rule.part, "text"],
      ["Layers", (rule) => rule.layers?.join(", ") ?? "all", "prose"],
    ),
    note("A later line wins. --recipe-out FILE.toml saves it, for --precision."),
  );
}

export function precisionReport(result: Precision): Child {
  const { recipe } = result;
  const scores = recipe ? [...result.formats, recipe] : result.formats;
  const chosen = scores.at(-1);
  if (!chosen) return null;
  const compare = (value: (score: Score) => number, show: (value: number) => string): HTMLElement =>
    bars(
      scores.map((score) => ({
        label: score.name,
        value: value(score),
        text: show(value(score)),
        isMarked: score === chosen,
      })),
    );
  const headline = recipe
    ? `For a KL of at most ${recipe.max_kl}, the recipe takes ${recipe.bits_per_weight.toFixed(2)} bits a weight`
    : `${chosen.name} has a KL of ${nats(chosen.kl)}`;
  return [
    heading(
      `Number formats for ${result.model}`,
      `${number(result.scored_tokens)} tokens scored · KL is the mean divergence from FP32, in nats`,
    ),
    scoreAnswer(headline, chosen),
    columns(
      card(
        "KL from FP32",
        compare((score) => score.kl, nats),
      ),
      card(
        "Size of the weights",
        compare((score) => score.weight_bytes, bytes),
      ),
    ),
    sensitivities(result),
    recipe && rules(recipe),
    card(
      "Every format",
      table(
        scores,
        ["Format", (score) => score.name, "text"],
        ["Cache", (score) => score.kv_cache_dtype, "text"],
        ["Bits", (score) => score.bits_per_weight.toFixed(2)],
        ["Perplexity", (score) => score.perplexity.toFixed(2)],
        ["KL", (score) => `${nats(score.kl)} ± ${nats(score.kl_standard_error)}`],
        ["Same top token", (score) => percent(score.top_token_agreement_ratio)],
      ),
    ),
    list("Assumptions", result.assumptions),
  ];
}
