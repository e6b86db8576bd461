"""The loopback judge's Batch API: jobs wait until the test ends them, and answer in Gemini's REST forms."""

import json
from dataclasses import dataclass, field


@dataclass
class BatchJob:
    name: str
    display_name: str
    lines: list = field(repr=False)
    state: str = "PENDING"
    results: bytes = field(default=b"", repr=False)

    @property
    def keys(self):
        return [line["key"] for line in self.lines]

    def operation(self):
        kind = "type.googleapis.com/google.ai.generativelanguage.v1main.GenerateContentBatch"
        about = {"@type": kind, "displayName": self.display_name, "state": f"BATCH_STATE_{self.state}"}
        if self.state == "SUCCEEDED":
            about["output"] = {"responsesFile": f"files/batch-{self.name.partition('/')[2]}"}
        return {"name": self.name, "metadata": about, "done": self.state not in ("PENDING", "RUNNING")}

    def succeed(self, respond):
        """`respond(request)` gives a line's `response` or `error`. Gemini promises no order."""
        lines = [{"key": line["key"]} | respond(line["request"]) for line in self.lines]
        self.results = "".join(json.dumps(line) + "\n" for line in reversed(lines)).encode()
        self.state = "SUCCEEDED"
