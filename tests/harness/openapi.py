"""Holds the daemon's replies to schema/openapi.json."""

import json
import re
from functools import cache
from typing import Any

import jsonschema

from harness.programs import SOURCE

DOCUMENT = SOURCE / "schema" / "openapi.json"


@cache
def document() -> Any:
    return json.loads(DOCUMENT.read_text())


def _follow(node: Any) -> Any:
    if "$ref" not in node:
        return node
    target = document()
    for step in node["$ref"].split("/")[1:]:
        target = target[step]
    return _follow(target)


def _operation(method: str, path: str) -> Any:
    for template, operations in document()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            return operations.get(method.lower())
    return None


def _schema(method: str, path: str, status: int, media_type: str) -> Any:
    operation = _operation(method, path)
    if operation is None:
        assert status >= 400, f"openapi.json lacks {method} {path}"
        return {"$ref": "#/components/schemas/Problem"}
    responses = operation["responses"]
    listed = [key for key in (str(status), f"{status // 100}XX", "default") if key in responses]
    assert listed, f"openapi.json lacks status {status} of {method} {path}"
    content = _follow(responses[listed[0]]).get("content", {})
    assert media_type in content, f"openapi.json lacks {status} {media_type} of {method} {path}"
    return content[media_type].get("schema", {})


def validate(method: str, path: str, status: int, media_type: str, body: Any) -> None:
    if not DOCUMENT.exists():
        return
    schema = _schema(method, path, status, media_type) | {"components": document()["components"]}
    error = jsonschema.exceptions.best_match(
        jsonschema.Draft202012Validator(schema).iter_errors(body))
    assert error is None, f"{method} {path} ({status}) departs from openapi.json: {error}"
