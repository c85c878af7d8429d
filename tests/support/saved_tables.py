"""Random tables with a known content, saved in a random mix of the ways that people and programs save them."""

import csv
import io
import random
from dataclasses import dataclass

LABELS = [["run", "idle"], ["up hill", "run #12"], ["3 of 5", "gain 1.5"], ["a;b", "it's"]]
TITLES = [
    ["Prüfstand 3, run 12", ""],
    ["# made by logger v1.2", "# rate: 100 Hz"],
    ["Operator{0}Jane", "Rate{0}1000", ""],
    ["sep={0}"],
    ["Date: 2026-01-05 10:00:00", "Gains: 20.0, 1.5, 0.25"],
    [f"key{k}: value {k}" for k in range(12)],
]
ENDINGS = ["End of export\n", "Rows: 100\n", "\x1a", "\0" * 400, "999"]
ENCODINGS = ["utf-8", "utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]


@dataclass
class Saved:
    content: bytes
    separator: str
    encoding: str
    columns: dict
    """The numbers by name, with None where one is missing."""


def saved_table(seed):
    draw = random.Random(seed)

    def sometimes():
        return draw.random() < 0.15

    separator = draw.choice(",,;\t| ")
    decimal = "." if separator == "," else draw.choice(".,")
    spelling = draw.choice(["{:.1f}", "{:.4f}", "{!r}", "{:.6e}", "{:g}", "{:,.2f}"])
    stems = ["q", "größe", "q."] if separator == " " else ["q", "größe", "joint ", "angle (°) ", "a, b "]
    names = ["time"] + [f"{draw.choice(stems)}{k}" for k in range(draw.choice([2, 3, 7, 69]))]

    rows = []
    for k in range(draw.choice([3, 5, 30, 150])):
        numbers = [0.5 + k] + [draw.gauss(0, draw.choice([1, 1, 3000])) for _ in names[1:]]
        rows.append([spelling.format(x) for x in numbers])
    missing = draw.choice(["NA", "nan", "#N/A", "-"] + ([] if separator == " " else ["", ""]))
    if sometimes():
        for row in rows[1:]:
            row[1:] = [missing if sometimes() else cell for cell in row[1:]]
    values = [[None if cell == missing else float(cell.replace(",", "")) for cell in row] for row in rows]
    if decimal == ",":
        rows = [[cell.translate(str.maketrans(".,", ",.")) for cell in row] for row in rows]

    head = [list(names)]
    if sometimes():
        labels = draw.choice(LABELS)
        head[0].append("mode")
        rows = [[*row, draw.choice(labels)] for row in rows]
    elif sometimes():
        del rows[1][2:]
        values[1][2:] = [None] * (len(names) - 2)
    if sometimes():
        rows.insert(2, head[0])
    if sometimes():
        head.append(["s"] + ["rad"] * (len(head[0]) - 1))
        names = ["time (s)"] + [f"{name} (rad)" for name in names[1:]]

    text = io.StringIO()
    ending = separator if sometimes() else ""
    quoting = csv.QUOTE_ALL if sometimes() else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(head + rows)
    lines = [line + ending for line in text.getvalue().splitlines()]
    if sometimes() and '"' not in text.getvalue():
        lines = [line.replace(separator, separator + "   ") for line in lines]
    if sometimes():
        lines.insert(-1, draw.choice(["", separator * 2, "# paused for 12.5 s"]))
    if sometimes() or sometimes():
        lines = [line.format(separator) for line in draw.choice(TITLES)] + lines
    whole = "\n".join(lines) + "\n" + (draw.choice(ENDINGS) if sometimes() else "")
    encoding = draw.choice(ENCODINGS)
    content = whole.replace("\n", draw.choice(["\n", "\r\n", "\r"])).encode(encoding)
    return Saved(content, separator, encoding, {name: [row[k] for row in values] for k, name in enumerate(names)})
