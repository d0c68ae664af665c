"""Finds the commands and Python examples in a Markdown page, and the marks that say how to run them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MARK = re.compile(r"<!-- docs-test: (skip|needs|before|save|within)(?: ([^:]+))?: (.+?) -->")
OURS = re.compile(r"(?:^|[|;&(]\s*)(?:\w+=\S*\s+)*(?:(?:\./)?build/)?racktwin(?:\s|$)")
# An indented block has no language, and may be a formula or a settings file.
TOOLS = re.compile(r"(?:build/|scripts/|(?:make|ninja|cmake|python3?|pip|taskset|curl|sbatch) )")
SHELLS = {"sh", "bash", "shell", "console"}


@dataclass
class Step:
    line: int
    kind: str  # racktwin, curl, other, python, before or save
    text: str
    shown: dict[int, str] = field(default_factory=dict)  # by line number
    skip: str = ""
    needs: str = ""
    within: str = "0%"  # how far the figures shown may be from those printed
    name: str = ""  # of the file to save

    @property
    def status(self) -> int:
        stated = re.search(r"#.*\bexits (\d)", self.text)
        return int(stated[1]) if stated else 0


@dataclass
class Block:
    line: int
    language: str
    lines: list[str]
    marks: list[tuple[str, str, str]]


def blocks_of(page: Path) -> Iterator[Block]:
    lines = page.read_text().splitlines()
    marks = []
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        if "<!-- docs-test" in line and not line.startswith("|"):
            mark = MARK.fullmatch(line.strip())
            if not mark:
                raise SystemExit(f"{page}:{at + 1}: this mark is not one that CONTRIBUTING.md lists")
            marks.append(mark.groups(""))
        elif fence := re.fullmatch(r"(\s*)```(\w*)", line):
            end = lines.index(fence[1] + "```", end) + 1
            yield Block(at + 2, fence[2], [each[len(fence[1]) :] for each in lines[at + 1 : end - 1]], marks)
            marks = []
        elif line.startswith("    ") and (at == 0 or not lines[at - 1].strip()):
            while end < len(lines) and lines[end].startswith("    "):
                end += 1
            yield Block(at + 1, "", [each[4:] for each in lines[at:end]], marks)
            marks = []
        at = end


def is_unfinished(command: str) -> bool:
    outside = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", "", command, flags=re.DOTALL)
    return outside.endswith("\\") or "'" in outside or '"' in outside


def commands_of(block: Block) -> list[Step]:
    steps = []
    has_prompts = block.language == "console"
    for number, line in enumerate(block.lines, block.line):
        if steps and is_unfinished(steps[-1].text):
            steps[-1].text += "\n" + line
        elif has_prompts and not line.startswith("$ "):
            if steps and line.strip():
                steps[-1].shown[number] = line
        elif line.strip() and not line.lstrip().startswith("#"):
            text = line.removeprefix("$ ").strip()
            if block.language or OURS.search(text) or TOOLS.match(text):
                steps.append(Step(number, "other", text))
    for step in steps:
        # A fitter is run only where the page shows its output, since the others take minutes.
        is_ours = OURS.search(step.text) or (step.shown and step.text.startswith("build/racktwin-fit-"))
        step.kind = "curl" if step.text.startswith("curl ") else "racktwin" if is_ours else "other"
    return steps


def steps_of(page: Path) -> Iterator[Step]:
    for block in blocks_of(page):
        text = "\n".join(block.lines) + "\n"
        steps = commands_of(block) if block.language in SHELLS | {""} else []
        if block.language == "python":
            steps = [Step(block.line, "python", text)]
        for verb, part, value in block.marks:
            if verb == "before":
                yield Step(block.line, "before", value)
            elif verb == "save":
                yield Step(block.line, "save", text, name=value)
                steps = []
            else:
                marked = [step for step in steps if part in step.text]
                if not marked:
                    raise SystemExit(f"{page}:{block.line}: no command here has {part!r}; remove its mark")
                for step in marked:
                    setattr(step, verb, value)
        yield from steps
