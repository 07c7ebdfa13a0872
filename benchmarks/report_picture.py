"""Draw docs/images/report.png: the opening and three charts of the report on the KTH log.

    python benchmarks/report_picture.py

The words and the charts are taken from a real page, and laid out with matplotlib, so no browser is needed.
"""

import base64
import html
import io
import re
import sys
import tempfile
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patches import Rectangle

from common import load
from coralq_cli.reports.replay import write_report
from coralq_common.files import atomic_path
from coralq_studies import compare

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "report.png"
# In pixels. At 72 dots an inch, a font's size is in pixels too.
WIDTH, MARGIN, GAP, PADDING, TALLEST = 1360, 30, 20, 18, 3000
INK = "#1d2733"
BOXES = {"answer": (22, "#13777a", "#eef6f6"), "warning": (20, "#c77700", "#fff6e5")}  # Font, bar, fill.
SECTIONS = ("The policies", "Waits by job size and length")


class Sheet:
    """A page that is filled from the top down."""

    def __init__(self) -> None:
        self._figure = Figure(figsize=(WIDTH / 72, TALLEST / 72), dpi=72)
        self._axes = self._figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(TALLEST, 0))
        self._axes.set_axis_off()
        self._top = MARGIN

    def heading(self, text: str, size: int) -> None:
        self._axes.text(MARGIN, self._top + GAP + size / 2, text, size=size, weight="bold", color=INK)
        self._top += size + 2 * GAP

    def box(self, text: str, size: int, bar: str, fill: str) -> None:
        inner = WIDTH - 2 * MARGIN
        lines, leading = textwrap.wrap(text, int((inner - 3 * PADDING) / (0.53 * size))), round(1.5 * size)
        height = len(lines) * leading + 2 * PADDING
        for width, colour in ((inner, fill), (5, bar)):
            self._axes.add_patch(Rectangle((MARGIN, self._top), width, height, color=colour, linewidth=0))
        for number, line in enumerate(lines):
            baseline = self._top + PADDING + number * leading + 1.1 * size
            self._axes.text(MARGIN + 1.5 * PADDING, baseline, line, size=size, color=INK)
        self._top += height + GAP

    def charts(self, pngs: list[bytes]) -> None:
        """Side by side, each at its own size, so that it stays sharp."""
        images = [imread(io.BytesIO(png)) for png in pngs]
        for place, image in enumerate(images):
            (height, width, _), left = image.shape, MARGIN + place * (WIDTH - MARGIN) // len(images)
            extent = (left, left + width, self._top + height, self._top)
            self._axes.imshow(image, extent=extent, aspect="auto", interpolation="none")
        self._top += max(len(image) for image in images) + GAP

    def save(self, path: Path) -> None:
        self._figure.set_figheight(self._top / 72)
        self._axes.set(xlim=(0, WIDTH), ylim=(self._top, 0))
        with atomic_path(path) as scratch:
            self._figure.savefig(scratch, dpi=72, metadata={"Software": None})


def report_page() -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_report(compare(load("KTH")), path := Path(folder, "report.html"))
        return path.read_text(encoding="utf-8")


def found(pattern: str, page: str) -> list[str]:
    if not (matches := re.findall(pattern, page, re.DOTALL)):
        sys.exit(f"The report has nothing like {pattern}.")
    return [html.unescape(match) for match in matches]


def main() -> None:
    page, sheet = report_page(), Sheet()
    sheet.heading(found("<h1>(.*?)</h1>", page)[0], 32)
    for kind, look in BOXES.items():
        for text in found(f'<p class="{kind}">(.*?)</p>', page):
            sheet.box(text, *look)
    for title in SECTIONS:
        section = found(f"<h2>{title}</h2>(.*?)<h2>", page)[0]
        sheet.heading(title, 24)
        sheet.charts([base64.b64decode(png) for png in found('<img src="data:[^,]*,([^"]*)', section)])
    sheet.save(PICTURE)
    print(f"Wrote {PICTURE}", file=sys.stderr)


if __name__ == "__main__":
    main()
