"""Draws docs/images/speed.png from the tables in docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
PANELS = {
    "Chains": "Chains (T × N)\nagainst the fastest of hmmlearn, dynamax and librosa",
    "Duration models": "Duration models (T × N × D)\nagainst hand-written numba",
}
COLOURS = {"best path": "#0072B2", "log Z": "#E69F00", "marginals": "#009E73"}


def ratios(title: str) -> dict[str, dict[str, float]]:
    """By work and query, with all threads."""
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split(f"# {title}\n")[1].split("\n#")[0]
    found: dict[str, dict[str, float]] = {}
    for line in section.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:]]
        if len(cells) > 6 and cells[1] in COLOURS:
            found.setdefault(cells[0], {})[cells[1]] = float(cells[6])
    return found


def main() -> None:
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), sharex=True, layout="constrained")
    for axes, (title, heading) in zip(panels, PANELS.items(), strict=True):
        found = ratios(title)
        for k, (query, colour) in enumerate(COLOURS.items()):
            values = np.array([row[query] for row in found.values()])
            bars = axes.barh(
                np.arange(len(found)) + (k - 1) * 0.27, values - 1, 0.25, 1, color=colour, label=query
            )
            axes.bar_label(bars, [f"{x:.1f}×" for x in values], padding=3, fontsize=8)
        axes.set(xscale="log", xlim=(1, 60), xlabel="times as fast")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.set_yticks(range(len(found)), list(found))
        axes.set_title(heading, fontsize=10)
        axes.minorticks_off()
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False, loc="upper right")
    figure.savefig(DOCS / "images" / "speed.png", dpi=130)


if __name__ == "__main__":
    main()
