"""Keeps the figures of gpu.py and wide.py, and writes them into performance.md, between markers, and speed.svg."""

import json
import re
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Figures = dict[str, dict[str, Any]]  # section -> "model:batch" -> figures

FIGURES = Path(__file__).with_name("gpu_figures.json")
DOCS = Path(__file__).parents[1] / "docs"
MAIN = {
    "resnet50": "ResNet-50",
    "yolov3": "YOLOv3",
    "swin_b": "Swin-B",
    "vit_b_16": "ViT-B/16",
    "bert_base": "BERT-base",
}
EXTRA = {"mobilenet_v2": "MobileNetV2", "convnext_tiny": "ConvNeXt-T", "gpt2": "GPT-2"}
BATCHES = (1, 32)
PEER_MODES = ("eager", "default", "max-autotune")


def read_figures() -> Figures:
    return dict(json.loads(FIGURES.read_text()))


def save_figures(figures: Figures) -> None:
    FIGURES.write_text(json.dumps(figures, indent=1, sort_keys=True) + "\n")


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def cases(models: dict[str, str]) -> list[tuple[str, list[str]]]:
    """Each case's key, and the first cells of its row."""
    return [(f"{model}:{batch}", [title, str(batch)]) for batch in BATCHES for model, title in models.items()]


def ms(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def speed_up(figures: Figures, section: str, key: str) -> float:
    return float(min(figures["peers"][key].values()) / figures[section][key]["median_ms"])


def against_peers(figures: Figures, section: str, models: dict[str, str]) -> str:
    modes = [mode for mode in PEER_MODES if any(mode in figures["peers"][key] for key, _ in cases(models))]
    rows = []
    for key, cells in cases(models):
        ours, peers = figures[section][key], figures["peers"][key]
        cells += [ms(peers[mode]) if mode in peers else "–" for mode in modes]
        cells += [f"**{ms(ours['median_ms'])}**", f"{speed_up(figures, section, key):.2f}×"]
        rows.append([*cells, str(ours["kernels"]), f"{ours['error']:.1e}"])
    mean = statistics.geometric_mean(speed_up(figures, section, key) for key, _ in cases(models))
    header = ["model", "batch", *modes, "Ingot", "against the best", "kernels", "error"]
    return f"{table(header, rows)}\n\nThe geometric mean is **{mean:.2f}×**."


def wide_cases(all_rows: dict[str, Any]) -> str:
    rows = {key: row for key, row in all_rows.items() if "median_ms" in row}
    peer = {key: min(row[mode] for mode in ("eager_ms", "compiled_ms") if mode in row) for key, row in rows.items()}
    gains = {key: peer[key] / row["median_ms"] for key, row in rows.items()}
    cells = [
        [
            *key.split(":"),
            ms(peer[key]),
            f"**{ms(row['median_ms'])}**",
            f"{gains[key]:.2f}×",
            str(row["kernels"]),
            f"{row['error']:.1e}",
        ]
        for key, row in sorted(rows.items())
    ]
    header = ["model", "batch", "PyTorch", "Ingot", "speed-up", "kernels", "error"]
    if missing := ", ".join(f"`{key}`" for key in all_rows if key not in rows):
        return f"{table(header, cells)}\n\nNo mean is given, since these cases have no figures: {missing}."
    mean, worst = statistics.geometric_mean(gains.values()), min(gains.values())
    return f"{table(header, cells)}\n\nThe geometric mean is **{mean:.2f}×**, and the least is {worst:.2f}×."


def side_by_side(figures: Figures, models: dict[str, str], columns: dict[str, str]) -> str:
    rows = [cells + [ms(figures[section][key]["median_ms"]) for section in columns] for key, cells in cases(models)]
    return table(["model", "batch", *columns.values()], rows)


def concurrency(figures: Figures) -> str:
    rows = []
    for model, title in MAIN.items():
        for section, built_for in (("main", "1"), ("shared", "4")):
            row = figures[section][f"{model}:1"]
            alone, together = 1000 / row["median_ms"], row["runs_per_second"]
            rates = [f"{alone:.0f}", f"{together:.0f}", f"{together / alone:.2f}×"]
            rows.append([title, built_for, f"{row['enqueue_us']:.1f}", *rates])
    return table(["model", "`--streams`", "enqueue, µs", "one context, runs/s", "four contexts, runs/s", "gain"], rows)


def chart(figures: Figures) -> str:
    left, unit, pitch, top = 170, 180, 26, 44
    bars = [(f"{title}, batch {batch}", speed_up(figures, "main", key)) for key, (title, batch) in cases(MAIN)]
    width, bottom = left + unit * max(ratio for _, ratio in bars) + 70, top + pitch * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 28}" font-family="sans-serif" '
        'font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Speed against the best of PyTorch, fp16</text>',
    ]
    for index, (label, ratio) in enumerate(bars):
        y = top + pitch * index
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y}" width="{unit * ratio:.0f}" height="19" fill="#c98a2b"/>',
            f'<text x="{left + unit * ratio + 6:.0f}" y="{y + 14}">{ratio:.2f}×</text>',
        ]
    parts += [
        f'<path d="M{left + unit} {top - 6}V{bottom}" stroke="black" stroke-dasharray="4"/>',
        f'<text x="{left + unit}" y="{bottom + 16}" text-anchor="middle">PyTorch</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def write_report(figures: Figures) -> None:
    tables = {
        "main": against_peers(figures, "main", MAIN),
        "wide": wide_cases(figures["wide"]),
        "extra": against_peers(figures, "extra", EXTRA),
        "variants": side_by_side(
            figures, MAIN, {"main": "all tactics", "no_hopper": "no `wgmma`", "no_libraries": "no cuDNN or cuBLASLt"}
        ),
        "ranged": side_by_side(figures, {"bert_base": MAIN["bert_base"]}, {"main": "fixed shape", "ranged": "range"}),
        "concurrency": concurrency(figures),
    }
    page = DOCS / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(marked.sub(lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", page.read_text()))
    (DOCS / "speed.svg").write_text(chart(figures))
