"""Self-contained HTML pages. Whatever goes into a template is escaped."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import jinja2


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("clipgist.reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "interval": interval, "p": p_value, "data": data_address}
    return environment.get_template(template).render(**values).encode()


def figure(value: Any, digits: int = 3) -> str:
    if not isinstance(value, int | float) or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:z,.{digits if abs(value) < 100 else 0}f}".replace("-", "\N{MINUS SIGN}")


def interval(figures: Mapping[str, Any], name: str, digits: int = 3) -> str:
    ends = figures["intervals"][name]
    return " to ".join(figure(end, digits) for end in ends) if ends else ""


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def data_address(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
