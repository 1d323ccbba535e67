"""Draws the ratios in the output of `./dev bench --json` against their targets, as SVG."""

import argparse
import json
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from xml.etree import ElementTree

WIDTH, NAMES_END, PLOT_LEFT, PLOT_RIGHT, RATIOS_END, TARGETS_END = 720, 130, 150, 520, 585, 640
TOP, ROW_HEIGHT, BOTTOM = 76, 22, 52
INK, FAINT, GRID, MET, MISSED = "#1f2328", "#59636e", "#dfe3e8", "#0072b2", "#c04e00"


@dataclass(frozen=True)
class Result:
    row: str
    ratio: float
    target: float
    conditions_met: bool

    def shortfall(self) -> str:
        return "missed" if self.ratio < self.target else "" if self.conditions_met else "in part"


def parse_result(line: str) -> Result:
    fields = json.loads(line)
    if not isinstance(fields, dict) or not isinstance(fields.get("row"), str):
        raise ValueError("it names no row")
    for key in ("ratio", "target"):
        if not isinstance(fields.get(key), int | float) or not 0 < fields[key] < math.inf:
            raise ValueError(f"{fields['row']!r} has no {key} above 0")
    conditions = fields.get("conditions", {})
    if not isinstance(conditions, dict):
        raise ValueError("its conditions are not an object")
    return Result(fields["row"], fields["ratio"], fields["target"], all(conditions.values()))


def parse_results(lines: Iterable[str]) -> list[Result]:
    results = []
    for number, line in enumerate(lines, 1):
        try:
            results += [parse_result(line)] if line.strip() else []
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not results:
        raise ValueError("there are no rows")
    return results


class Chart:
    """The axis is logarithmic, so that half and twice a target are equally far from it."""

    def __init__(self, results: list[Result]) -> None:
        values = [0.5, 2, *(value for each in results for value in (each.ratio, each.target))]
        self.least = math.floor(math.log2(min(values)))
        self.most = math.ceil(math.log2(max(values)))
        self.end = TOP + ROW_HEIGHT * len(results)
        height = self.end + BOTTOM
        self.root = ElementTree.Element("svg", {
            "xmlns": "http://www.w3.org/2000/svg", "width": str(WIDTH), "height": str(height),
            "viewBox": f"0 0 {WIDTH} {height}", "font-family": "sans-serif", "font-size": "12"})
        self.add("title").text = "Relive's benchmark: the ratio of each row, against its target"
        self.add("rect", width=WIDTH, height=height, fill="white")
        met = sum(not result.shortfall() for result in results)
        self.write(16, 26, f"{met} of {len(results)} rows meet their targets", size=15)
        self.draw_key()
        self.draw_axis()
        for index, result in enumerate(results):
            self.draw_row(result, TOP + ROW_HEIGHT * (index + 0.5))

    def add(self, tag: str, **attributes: float | str) -> ElementTree.Element:
        return ElementTree.SubElement(self.root, tag, {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()})

    def write(self, x: float, y: float, text: str, anchor: str = "start", colour: str = INK,
              size: int = 12) -> None:
        """`y` is the middle of the letters."""
        self.add("text", x=x, y=y + size / 3, text_anchor=anchor, fill=colour,
                 font_size=size).text = text

    def place(self, value: float) -> float:
        share = (math.log2(value) - self.least) / (self.most - self.least)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)

    def mark_target(self, x: float, y: float) -> None:
        self.add("rect", x=x - 1, y=y - 7, width=2, height=14, fill=INK)

    def draw_key(self) -> None:
        y = TOP - 16
        self.add("circle", cx=PLOT_LEFT + 4, cy=y, r=4.5, fill=MET)
        self.write(PLOT_LEFT + 14, y, "measured", colour=FAINT)
        self.mark_target(PLOT_LEFT + 94, y)
        self.write(PLOT_LEFT + 102, y, "target", colour=FAINT)
        self.write(RATIOS_END, y, "ratio", "end", FAINT)
        self.write(TARGETS_END, y, "target", "end", FAINT)

    def draw_axis(self) -> None:
        for power in range(self.least, self.most + 1):
            x = self.place(2**power)
            self.add("line", x1=x, y1=TOP, x2=x, y2=self.end, stroke=GRID if power else FAINT)
            self.write(x, self.end + 12, f"{2**power:.3g}", "middle", FAINT)
        self.write((PLOT_LEFT + PLOT_RIGHT) / 2, self.end + 32,
                   "Ratio, on a logarithmic scale. Higher is better for Relive.", "middle", FAINT)

    def draw_row(self, result: Result, y: float) -> None:
        colour = MISSED if result.shortfall() else MET
        ratio, target = self.place(result.ratio), self.place(result.target)
        self.write(NAMES_END, y, result.row, "end")
        self.add("line", x1=PLOT_LEFT, y1=y, x2=PLOT_RIGHT, y2=y, stroke=GRID, stroke_width=0.5)
        self.add("line", x1=target, y1=y, x2=ratio, y2=y, stroke=colour, stroke_width=3)
        self.mark_target(target, y)
        self.add("circle", cx=ratio, cy=y, r=4.5, fill=colour)
        self.write(RATIOS_END, y, f"{result.ratio:.2f}", "end", colour)
        self.write(TARGETS_END, y, f"{result.target:g}", "end")
        if result.shortfall():
            self.write(TARGETS_END + 14, y, result.shortfall(), colour=colour)

    def svg(self) -> str:
        ElementTree.indent(self.root)
        return ElementTree.tostring(self.root, encoding="unicode")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev chart", description=__doc__)
    parser.add_argument("file", nargs="?", metavar="FILE", type=argparse.FileType(), default="-",
                        help="standard input, if none is named")
    file = parser.parse_args().file
    try:
        print(Chart(parse_results(file)).svg())
    except ValueError as error:
        sys.exit(f"chart: {file.name}: {error}; give it the output of `./dev bench --json`")


if __name__ == "__main__":
    main()
