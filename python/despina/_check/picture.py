"""Draws a report's roofline as SVG: the GPU's ceilings, and a point for each kernel."""

from __future__ import annotations

import html
import math
from typing import Any

from .text import scaled

_LEFT, _RIGHT, _TOP, _BOTTOM = 100, 700, 40, 420
_COLOURS = ("#c0392b", "#1f6fb2", "#1e8449", "#af601a", "#7d3c98")


def _decades(values: list[float]) -> range:
    return range(math.floor(math.log10(min(values) / 2)), math.ceil(math.log10(max(values) * 1.5)) + 1)


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{html.escape(words)}</text>'


def _line(colour: str, *points: tuple[float, float]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}"/>'


def draw_roofline(report: dict[str, Any]) -> str:
    peaks = report["device"]["peaks"]
    bandwidth, ceilings = peaks["bytes_per_second"], peaks["flops_per_second"]
    # Logarithmic axes have no place for a kernel that only copies.
    points = [
        (kernel["name"], roof["flops_per_second"] / roof["bytes_per_second"], roof["flops_per_second"])
        for kernel in report["kernels"]
        if (roof := kernel.get("roofline")) and roof["flops_per_second"] and roof["bytes_per_second"]
    ]
    across = _decades([point[1] for point in points] + [rate / bandwidth for rate in ceilings.values()])
    up = _decades([point[2] for point in points] + [*ceilings.values(), bandwidth * 10 ** across[0]])

    def at(intensity: float, rate: float) -> tuple[float, float]:
        x = (math.log10(intensity) - across[0]) / (len(across) - 1)
        y = (math.log10(rate) - up[0]) / (len(up) - 1)
        return _LEFT + x * (_RIGHT - _LEFT), _BOTTOM - y * (_BOTTOM - _TOP)

    middle = (_LEFT + _RIGHT) / 2
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(_text(middle, _TOP - 16, f"{report['device']['name']}, {scaled(bandwidth, 'B/s')}"))
    parts.append(_text(middle, _BOTTOM + 42, "FLOP for each byte of memory traffic"))
    for power in across:
        x, _ = at(10**power, 1)
        parts += [_line("#ddd", (x, _TOP), (x, _BOTTOM)), _text(x, _BOTTOM + 18, f"{10**power:g}")]
    for power in up:
        _, y = at(1, 10**power)
        parts += [
            _line("#ddd", (_LEFT, y), (_RIGHT, y)),
            _text(_LEFT - 6, y + 4, scaled(10**power, "FLOP/s"), "end"),
        ]
    for kind, rate in ceilings.items():
        start, ridge = at(10 ** across[0], bandwidth * 10 ** across[0]), at(rate / bandwidth, rate)
        parts.append(_line("#222", start, ridge, (_RIGHT, ridge[1])))
        parts.append(_text(_RIGHT + 6, ridge[1] + 4, f"{kind}, {scaled(rate, 'FLOP/s')}", "start"))
    for number, (name, intensity, rate) in enumerate(points):
        (x, y), colour = at(intensity, rate), _COLOURS[number % len(_COLOURS)]
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{colour}"/>')
        parts.append(
            _text(_RIGHT + 6, _BOTTOM - 16 * (len(points) - 1 - number), f"● {name}", "start", colour)
        )
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="880" height="480" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])
