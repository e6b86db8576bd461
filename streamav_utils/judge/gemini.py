"""Gemini through google-genai, on the Gemini API or Vertex AI, called as the official evaluator calls it."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors, types

from streamav_utils.judge.call_pool import pause
from streamav_utils.judge.questions import Schema
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import (
    Attachment,
    CallFailed,
    Reply,
    Request,
    api_key,
    http_failure,
    sign_in_advice,
    user_turn,
)

_FLEX_TIMEOUT_S = 900
_VERTEX_FLEX = {"X-Vertex-AI-LLM-Request-Type": "shared", "X-Vertex-AI-LLM-Shared-Request-Type": "flex"}
_ENDED = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
_OPENAPI_KEYWORDS = ("type", "required", "minimum", "maximum", "minItems", "maxItems", "minLength")


class Gemini:
    """A client for direct calls and batch jobs. It raises `CallFailed`, and never retries."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._flex = settings.route == "flex"
        self._timeout_s = max(settings.timeout_s, _FLEX_TIMEOUT_S * self._flex)
        version = settings.api_version
        # The SDK's own retries stay off: they would pass by the rate limit and the spending cap.
        options = types.HttpOptions(
            api_version="v1beta1" if settings.vertex and version == "v1beta" else version,
            base_url=settings.base_url,
            timeout=int(self._timeout_s * 1000),
            headers=_VERTEX_FLEX if settings.vertex and self._flex else None,
        )
        self._client = genai.Client(
            vertexai=bool(settings.vertex),
            api_key=api_key(settings) or None,
            http_options=options,
            **(settings.vertex.model_dump() if settings.vertex else {}),
        )

    def send(self, request: Request) -> Reply:
        """Ask one question. Large clips are uploaded first, and deleted afterwards."""
        size = sum(len(attachment.data) for attachment in request.attachments)
        vertex = self._settings.vertex  # It has no Files API.
        inline = bool(vertex) or size <= self._settings.inline_limit_mib * 2**20
        config = types.GenerateContentConfig(
            response_mime_type="application/json",
            response_json_schema=request.question.schema,
            temperature=request.question.temperature,
            system_instruction=request.question.instruction,
            service_tier=types.ServiceTier.FLEX if self._flex and not vertex else None,
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        with self._failures(), ExitStack() as uploads:
            turn = self._turn(request, None if inline else uploads)
            pause(0)  # An interrupt may have come during an upload.
            response = self._client.models.generate_content(
                model=self._settings.model, contents=turn, config=config
            )
        return _reply(_as_json(response, exclude={"sdk_http_response", "parsed"}))

    def batch_line(self, key: str, request: Request) -> bytes:
        """Return a request as a line of a job's input file, with its clips inside it."""
        # Batch is reported to ignore `responseJsonSchema`; Google's guide to it uses `responseSchema`.
        config = types.GenerationConfig(
            response_mime_type="application/json",
            response_schema=types.Schema.model_validate(_as_openapi(request.question.schema)),
            temperature=request.question.temperature,
        )
        body = {
            "contents": [_as_json(self._turn(request, None))],
            "systemInstruction": {"parts": [{"text": request.question.instruction}]},
            "generationConfig": _as_json(config),
        }
        return json.dumps({"key": key, "request": body}).encode() + b"\n"

    def upload_job(self, label: str, lines: Path) -> None:
        """Upload a job's input file under the job's label, so that any process can delete it."""
        with self._failures():
            self._upload(lines, mime_type="jsonl", name=label)

    def create_job(self, label: str) -> str:
        """Start a job on the uploaded file, and return its name. Each call starts another."""
        with self._failures():
            job = self._client.batches.create(
                model=self._settings.model, src=f"files/{label}", config={"display_name": label}
            )
        return str(job.name)

    def find_job(self, label: str) -> str | None:
        """Return Gemini's name for the job with this label, or None."""
        with self._failures():
            jobs = self._client.batches.list(config={"page_size": 100})
            return next((job.name for job in jobs if job.display_name == label), None)

    def job_results(self, name: str) -> tuple[str, dict[str, Reply] | None]:
        """Return a job's state, with the cause if it failed, and its replies by key, or None until it ends."""
        with self._failures():
            job = self._client.batches.get(name=name)
            state = job.state.value.removeprefix("JOB_STATE_") if job.state else "UNSPECIFIED"
            if state not in _ENDED:
                return state.lower(), None
            # `batches.get` drops the error. A job is an operation, and the SDK reads only this kind of them.
            operation = types.GenerateVideosOperation.model_validate({"name": name})
            error = None if state == "SUCCEEDED" else self._client.operations.get(operation).error
            file = job.dest and job.dest.file_name
            lines = (self._client.files.download(file=file) if file else b"").splitlines()
            items = [json.loads(line) for line in lines if line.strip()]
        cause = f": {error.get('message', error)}" if error else ""
        return state.lower() + cause, {item.get("key"): _batch_reply(item) for item in items}

    def delete_upload(self, name: str) -> None:
        # Uploads expire by themselves, so a failure here must not cost the verdict.
        with suppress(CallFailed), self._failures():
            self._client.files.delete(name=name)

    def _turn(self, request: Request, uploads: ExitStack | None) -> types.Content:
        parts = [self._part(attachment, uploads) for attachment in request.attachments]
        return types.Content(role="user", parts=[types.Part(text=user_turn(request.question)), *parts])

    def _part(self, attachment: Attachment, uploads: ExitStack | None) -> types.Part:
        if uploads is None:
            part = types.Part.from_bytes(data=attachment.data, mime_type=attachment.mime_type)
        else:
            file = self._upload(io.BytesIO(attachment.data), uploads, mime_type=attachment.mime_type)
            part = types.Part.from_uri(file_uri=str(file.uri), mime_type=attachment.mime_type)
        if attachment.fps:
            part.video_metadata = types.VideoMetadata(fps=attachment.fps)
            # Otherwise the model may choose which parts of the clip to watch.
            part.media_processing = types.MediaProcessing.STATIC
        return part

    def _upload(self, data: Any, uploads: ExitStack | None = None, **config: Any) -> types.File:
        files = self._client.files
        file = files.upload(file=data, config=types.UploadFileConfig(**config))
        name, deadline = str(file.name), time.monotonic() + self._settings.timeout_s
        if uploads:
            uploads.callback(self.delete_upload, name)
        wait_s = 0.1
        while file.state == types.FileState.PROCESSING and time.monotonic() < deadline:
            pause(wait_s := min(2 * wait_s, 5))
            file = files.get(name=name)
        if file.state != types.FileState.ACTIVE:
            raise CallFailed(f"an upload was left {file.state and file.state.value}", 503)
        return file

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """Turn the SDK's errors into `CallFailed`."""
        try:
            yield
        except errors.APIError as error:
            headers = getattr(error.response, "headers", {})
            raise http_failure(
                self._settings, error.code, str(error.message), error.details, headers
            ) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, TransportError) as error:
            raise CallFailed(f"no connection ({error})", sent=False) from None
        except GoogleAuthError as error:
            raise CallFailed(str(error), sent=False, advice=sign_in_advice(self._settings)) from None
        except httpx2.TimeoutException:
            raise CallFailed(f"no reply within {self._timeout_s:g} s") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise CallFailed(f"a broken response ({type(error).__name__})") from None


def _as_openapi(schema: Schema) -> Schema:
    """Return a schema in the dialect of `responseSchema`, which lists only text in an `enum`."""
    if "anyOf" in schema:  # Only `nullable` makes one.
        return _as_openapi(schema["anyOf"][0]) | {"nullable": True}
    result = {name: schema[name] for name in _OPENAPI_KEYWORDS if name in schema}
    if options := schema.get("enum"):
        is_text = schema["type"] == "string"
        result |= {"enum": options} if is_text else {"minimum": min(options), "maximum": max(options)}
    if "items" in schema:
        result["items"] = _as_openapi(schema["items"])
    if fields := schema.get("properties"):
        result["properties"] = {name: _as_openapi(inner) for name, inner in fields.items()}
        result["propertyOrdering"] = list(fields)
    return result


def _as_json(message: Any, **options: Any) -> dict[str, Any]:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True, **options)


def _batch_reply(item: dict[str, Any]) -> Reply:
    if "response" in item:
        return _reply(item["response"])
    error = item.get("error") or item.get("status") or {}
    return Reply(
        "", item, None, 0, 0, f"the batch could not answer it ({error.get('message', 'no cause given')})"
    )


def _reply(body: dict[str, Any]) -> Reply:
    candidate, usage = (body.get("candidates") or [{}])[0], body.get("usageMetadata", {})
    finish, fault = candidate.get("finishReason", "STOP"), None
    if blocked := body.get("promptFeedback", {}).get("blockReason"):
        fault = f"the request was blocked ({blocked})"
    elif finish == "MAX_TOKENS":
        fault = "the reply was truncated (MAX_TOKENS)"
    elif finish != "STOP":
        fault = f"the reply was blocked or cut short ({finish})"
    parts = candidate.get("content", {}).get("parts", ())
    return Reply(
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        body,
        body.get("modelVersion"),
        usage.get("promptTokenCount"),
        usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0) if usage else None,
        fault,
    )
