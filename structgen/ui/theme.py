"""The page's look and its static files. Fonts are the system's, so that nothing loads from another host."""

from pathlib import Path
from typing import Any

import gradio as gr

_STATIC = Path(__file__).with_name("static")
_STYLES = (
    "page.css",
    "form.css",
    "columns-view.css",
    "results/panel.css",
    "results/accuracy.css",
    "results/review.css",
)
_SCRIPTS = ("browser.js", "drafts.js", "form.js", "job.js", "indent.js")


def static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def launch_options() -> dict[str, Any]:
    theme = gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="md",
        font=["ui-sans-serif", "system-ui", "sans-serif"],
        font_mono=["ui-monospace", "Consolas", "monospace"],
    ).set(
        body_background_fill="*neutral_50",
        body_text_color_subdued="*neutral_500",
        block_background_fill_dark="*neutral_900",
        block_info_text_color="*neutral_500",
        input_background_fill="white",
        input_background_fill_dark="*neutral_950",
        input_border_width="1px",
        input_border_color="*neutral_300",
        input_border_color_focus="*primary_500",
        input_border_color_focus_dark="*primary_400",
        input_shadow_focus="0 0 0 1px *primary_500",
        input_shadow_focus_dark="0 0 0 1px *primary_400",
        button_border_width="1px",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
        button_primary_border_color="*primary_600",
        button_secondary_background_fill="white",
        button_secondary_background_fill_hover="*neutral_100",
        button_secondary_background_fill_dark="*neutral_800",
        button_secondary_background_fill_hover_dark="*neutral_700",
        button_secondary_border_color="*neutral_300",
        button_secondary_border_color_dark="*neutral_700",
        button_small_text_weight="500",
    )
    styles, scripts = ("".join(map(static, names)) for names in (_STYLES, _SCRIPTS))
    return {
        "theme": theme,
        "head": f"<style>{styles}</style><script>{scripts}</script>",
        "favicon_path": _STATIC / "icon.svg",
    }
