"""The loopback judge's Batch API: jobs wait until the test ends them, and answer in Gemini's REST forms."""

import json
from dataclasses import dataclass, field


def json_schema(schema):
    """What a `responseSchema` allows, as JSON Schema. Gemini writes fields alphabetically unless given an order."""
    result = {name: value for name, value in schema.items() if name not in ("nullable", "propertyOrdering")}
    result["type"] = schema["type"].lower()
    result |= {name: int(schema[name]) for name in ("minimum", "maximum") if schema.get(name, 0.5) % 1 == 0}
    assert "enum" not in schema or result["type"] == "string"
    if "items" in schema:
        result["items"] = json_schema(schema["items"])
    if "properties" in schema:
        order = schema.get("propertyOrdering") or sorted(schema["properties"])
        result["properties"] = {name: json_schema(schema["properties"][name]) for name in order}
    return {"anyOf": [result, {"type": "null"}]} if schema.get("nullable") else result


@dataclass
class BatchJob:
    name: str
    display_name: str
    lines: list = field(repr=False)
    state: str = "PENDING"
    results: bytes = field(default=b"", repr=False)
    error: str | None = None

    @property
    def keys(self):
        return [line["key"] for line in self.lines]

    def operation(self):
        kind = "type.googleapis.com/google.ai.generativelanguage.v1main.GenerateContentBatch"
        about = {"@type": kind, "displayName": self.display_name, "state": f"BATCH_STATE_{self.state}"}
        if self.state == "SUCCEEDED":
            about["output"] = {"responsesFile": f"files/batch-{self.name.partition('/')[2]}"}
        operation = {"name": self.name, "metadata": about, "done": self.state not in ("PENDING", "RUNNING")}
        return operation | ({"error": {"code": 3, "message": self.error}} if self.error else {})

    def succeed(self, respond):
        """`respond(request)` gives a line's `response` or `error`. Gemini promises no order."""
        lines = [{"key": line["key"]} | respond(line["request"]) for line in self.lines]
        self.results = "".join(json.dumps(line) + "\n" for line in reversed(lines)).encode()
        self.state = "SUCCEEDED"
