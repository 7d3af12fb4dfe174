"""Renders an OpenAPI schema as one HTML page, which needs no script."""

import json
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "maxLength": "length at most",
    "maxItems": "count at most",
    "default": "by default",
}


def render_reference(openapi: dict[str, Any]) -> str:
    """Return the API reference: each route with its parameters and answers, and then each body's fields."""
    environment = Environment(
        loader=PackageLoader("clipgist.serving"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"type_name": _type_name, "bounds": _bounds, "prose": _prose}
    return environment.get_template("reference.html").render(api=openapi)


def _type_name(schema: dict[str, Any]) -> Markup:
    """Return a JSON schema's type in words, with a link to each named schema."""
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type_name, schema["anyOf"]))
    if "enum" in schema:
        return Markup(", ").join(Markup("<code>{}</code>").format(value) for value in schema["enum"])
    if schema.get("items"):
        return "list of " + _type_name(schema["items"])
    if isinstance(schema.get("additionalProperties"), dict):
        return "object of " + _type_name(schema["additionalProperties"])
    return Markup.escape(schema.get("format") or schema.get("type", "anything"))


def _bounds(schema: dict[str, Any]) -> str:
    """Return a schema's limits and default in words, or an empty string."""
    schema = schema.get("anyOf", [{}])[0] | schema
    return ", ".join(f"{words} {json.dumps(schema[key])}" for key, words in _BOUNDS.items() if key in schema)


def _prose(text: str) -> Markup:
    """Return escaped text, with what stands between backticks set as code."""
    parts = enumerate(str(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)
