"""Holds the lines that a page shows, and the bold figures that quote them, against a command's output."""

import difflib
import math
import re

NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
FIGURE = re.compile(r"\*\*\$?\d[^*]*\*\*")
# What may change when a figure does: its sign, its unit's prefix, and a plural.
AMOUNT = r"[-+]?\$?\d[\d,.]*(?:\s[mukMGT]?[sWB]\b)?"


def pattern_of(shown: str, any_figures: bool = False) -> re.Pattern:
    """Runs of spaces are alike, and ... stands for any text. Each part between is a group."""

    def words(text: str) -> str:
        exact = r"\s+".join(map(re.escape, re.split(r"\s+", text)))
        return re.sub(r"(?<=[A-Za-z]{2})s?\b", "s?", exact) if any_figures else exact

    def part(text: str) -> str:
        return AMOUNT.join(map(words, re.split(AMOUNT, text))) if any_figures else words(text)

    return re.compile(r"\s*" + ".*?".join(f"({part(each.strip())})" for each in shown.split("...")) + r"\s*")


def rewritten(shown: str, printed: str) -> str:
    """The printed line, cut where the shown one is; or nothing if words around the cuts differ."""
    if "..." not in shown:
        return printed.rstrip()
    match = pattern_of(shown, any_figures=True).fullmatch(printed)
    if not match:
        return ""
    parts = zip(shown.split("..."), match.groups(), strict=True)
    return "...".join(old.replace(old.strip(), new) for old, new in parts)


def is_near(shown: str, printed: str, tolerance: float) -> bool:
    if not tolerance or not pattern_of(shown, any_figures=True).fullmatch(printed):
        return False
    old, new = (
        [float(number.replace(",", "")) for number in NUMBER.findall(line)]
        for line in (shown, rewritten(shown, printed))
    )
    return all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(old, new, strict=False))


def stale_lines(shown: dict[int, str], output: str, tolerance: float = 0) -> dict[int, str]:
    """Shown lines must be printed, in order. Gives the printed line, if any, in place of each other."""
    rest = output.splitlines()
    stale = {}
    for number, line in shown.items():
        if line.strip() == "...":
            continue
        exact = pattern_of(line)
        found = [each for each in rest if exact.fullmatch(each) or is_near(line, each, tolerance)]
        if not found:
            found = list(filter(pattern_of(line, any_figures=True).fullmatch, rest))
            found = found or difflib.get_close_matches(line, rest, 1)
            stale[number] = rewritten(line, found[0]) if found else ""
        if found:
            rest = rest[rest.index(found[0]) + 1 :]
    return stale


def figures_of(lines: list[str]):
    """Each line of prose that has bold figures, by its index, with the console block above it."""
    block = range(0)
    for at, line in enumerate(lines):
        if line == "```console":
            block = range(at + 1, lines.index("```", at))
        elif FIGURE.search(line):
            yield at, block


def quotation(figure: str) -> re.Pattern:
    return re.compile(rf"(?<![\d.,]){re.escape(figure.strip('*'))}(?![.,]?\d)")


def unquoted_figures(lines: list[str]) -> list[tuple[int, str]]:
    return [
        (at + 1, figure)
        for at, block in figures_of(lines)
        for figure in FIGURE.findall(lines[at])
        if not any(quotation(figure).search(lines[each]) for each in block)
    ]


def updated(lines: list[str], stale: dict[int, str]) -> list[str]:
    """The page with its stale lines replaced. A bold figure follows the figure that it quotes."""
    new = [stale.get(number) or line for number, line in enumerate(lines, 1)]
    for at, block in figures_of(lines):
        for figure in FIGURE.findall(lines[at]):
            for each in block:
                if not lines[each].startswith("$ ") and (place := quotation(figure).search(lines[each])):
                    cut = pattern_of(f"{lines[each][: place.start()]}...{place[0]}...", any_figures=True)
                    if match := cut.fullmatch(new[each]):
                        new[at] = new[at].replace(figure, f"**{match.groups()[-2]}**")
                    break
    return new
