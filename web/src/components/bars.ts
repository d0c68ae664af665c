// Bars that carry their own names and figures, so that they need no legend and no colour.
import { el } from "../dom";
import { percent } from "../format";

export interface Bar {
  label: string;
  value: number;
  text: string;
  isMarked?: boolean;
}

export function bars(list: Bar[], full = Math.max(...list.map((bar) => bar.value))): HTMLElement {
  const row = ({ label, value, text, isMarked }: Bar): HTMLElement =>
    el(
      "div",
      { role: "listitem", class: isMarked ? "marked" : undefined },
      el("span", {}, label),
      el("span.track", {}, el("span", { style: `width: ${full > 0 ? Math.min(100, (100 * value) / full) : 0}%` })),
      el("span.amount", {}, text),
    );
  return el("div.bars", { role: "list" }, list.map(row));
}

// The parts of a whole, largest first. `labels` names the keys of `parts` that count.
export function shares(
  parts: Record<string, number>,
  labels: Record<string, string>,
  show: (value: number) => string,
): HTMLElement {
  const present = Object.entries(labels)
    .map(([key, label]) => ({ label, value: parts[key] ?? 0 }))
    .filter(({ value }) => value > 0)
    .sort((a, b) => b.value - a.value);
  const total = present.reduce((sum, { value }) => sum + value, 0);
  return bars(
    present.map((part) => ({ ...part, text: `${show(part.value)} · ${percent(part.value / total, 0)}` })),
    total,
  );
}
