"""The `judge` section of a profile."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class JudgeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    backend: Literal["gemini", "openai", "transformers"]
    model: str
    concurrency: int = 4

    def identity(self) -> dict[str, Any]:
        """The settings that can change a verdict."""
        return {"backend": self.backend, "model": self.model}
