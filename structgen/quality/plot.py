"""The picture of accuracy against the share of cells kept."""

import math

from structgen.quality.wording import percent


def plot(points: list[tuple[float, float]]) -> str:
    """Drawn in `currentColor` and one mid blue, which suit a light page and a dark one."""
    left, right, top, bottom = 58, 400, 14, 214
    lowest = min(math.floor(min(accuracy for _, accuracy in points) * 5) * 20, 80)

    def x(share: float) -> str:
        return f"{left + share * (right - left):.1f}"

    def y(accuracy: float) -> str:
        return f"{bottom - (accuracy * 100 - lowest) / (100 - lowest) * (bottom - top):.1f}"

    parts = []
    for step in range(5):
        accuracy = (lowest + (100 - lowest) * step / 4) / 100
        parts += [
            f'<path d="M{left} {y(accuracy)}H{right}" stroke="currentColor" opacity="0.2"/>',
            f'<text x="{left - 6}" y="{y(accuracy)}" dy="4" text-anchor="end">{accuracy:.0%}</text>',
            f'<text x="{x(step / 4)}" y="{bottom + 18}">{step / 4:.0%}</text>',
        ]
    line = " ".join(f"{x(share)},{y(accuracy)}" for share, accuracy in points)
    overall = points[-1][1]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 420 260" width="420" style="max-width:100%" role="img" '
        f'aria-label="Accuracy against the share of cells kept by confidence; {percent(overall)} with all kept" '
        f'font-family="sans-serif" font-size="12" fill="currentColor" text-anchor="middle">{"".join(parts)}'
        f'<polyline points="{line}" fill="none" stroke="#3b82f6" stroke-width="2.5" stroke-linejoin="round"/>'
        f'<circle cx="{right}" cy="{y(overall)}" r="3.5" fill="#3b82f6"/>'
        f'<text x="{x(0.5)}" y="{bottom + 38}">Share of cells kept, surest first</text>'
        f'<text transform="translate(12 {(top + bottom) // 2}) rotate(-90)">Accuracy</text></svg>'
    )
