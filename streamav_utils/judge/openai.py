"""Any OpenAI-compatible server, such as vLLM or llama.cpp."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import openai
import PIL.Image

from streamav_utils.files import as_base64
from streamav_utils.judge.attachments import jpeg
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import (
    Attachment,
    CallFailed,
    Reply,
    Request,
    api_key,
    http_failure,
    user_turn,
)
from streamav_utils.media import clip_frames, grey_clip

_REPEAT_TEMPERATURE = 0.7


class OpenAIServer:
    """A client for chat completions. It raises `CallFailed`, and never retries."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=api_key(settings) or "none",
            timeout=settings.timeout_s,
            max_retries=0,
        )

    def send(self, request: Request) -> Reply:
        """Ask one question."""
        question, attachments = request.question, request.attachments
        # Some servers ignore `response_format`, so the model is shown the schema too.
        system = (
            f"{question.instruction}\n\nThe reply must fit this JSON schema:\n{json.dumps(question.schema)}"
        )
        turn = [_text(user_turn(question)), *(part for item in attachments for part in self._parts(item))]
        # A server at temperature 0 would answer the same request in the same way.
        turn += [_text(f"An earlier reply was refused: {problem}") for problem in request.problems]
        sampling: dict[str, float] = (
            {"temperature": _REPEAT_TEMPERATURE, "seed": request.repeat} if request.repeat else {}
        )
        if question.temperature is not None:
            sampling["temperature"] = question.temperature
        schema = {
            "name": re.sub(r"[^A-Za-z0-9]", "_", question.name),
            "schema": question.schema,
            "strict": True,
        }
        return self._complete(
            [{"role": "system", "content": system}, {"role": "user", "content": turn}],
            next((item.fps for item in attachments if item.fps and not self._settings.frame_limit), None),
            response_format={"type": "json_schema", "json_schema": schema},
            **sampling,
        )

    def probe(self, frames: int) -> Reply:
        """Send a small grey clip of so many frames, to learn its count of input tokens from the reply."""
        turn = [_text("Reply with one word."), _url("video_url", "video/mp4", grey_clip(frames, 2))]
        return self._complete([{"role": "user", "content": turn}], 2, max_tokens=1)

    def _complete(self, messages: Any, fps: float | None, **options: Any) -> Reply:
        extra = dict(self._settings.extra_body)
        if fps:
            # vLLM's names. It otherwise keeps 32 frames, and the model assumes a frame rate of its own.
            extra["media_io_kwargs"] = {"video": {"num_frames": -1}} | extra.get("media_io_kwargs", {})
            extra["mm_processor_kwargs"] = extra.get("mm_processor_kwargs", {}) | {"fps": float(fps)}
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._settings.model, messages=messages, extra_body=extra, **options
            )
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            raise http_failure(
                self._settings, error.status_code, str(said), error.body, error.response.headers
            ) from None
        except openai.APIConnectionError as error:
            # By name, since openai 2 raises from httpx and later versions from httpx2.
            cause = type(error.__cause__).__name__
            if cause in ("ConnectError", "ConnectTimeout"):
                raise CallFailed(f"no connection ({error.__cause__})", sent=False) from None
            if isinstance(error, openai.APITimeoutError):
                raise CallFailed(f"no reply within {self._settings.timeout_s:g} s") from None
            raise CallFailed(f"a broken response ({cause})") from None
        try:
            return _reply(json.loads(response.text))
        except (ValueError, AttributeError, TypeError, KeyError):
            return Reply("", response.text[:2000], fault="the response is not a chat completion")

    def _parts(self, attachment: Attachment) -> Iterator[dict[str, Any]]:
        medium = attachment.mime_type.partition("/")[0]
        label = f"Item {attachment.position}, {medium}"
        if medium == "video" and (limit := self._settings.frame_limit):
            frames = [
                (time_s, jpeg(PIL.Image.fromarray(rgb))) for time_s, rgb in clip_frames(attachment.data)
            ]
            yield _text(f"{label}:")
            for index in np.linspace(0, len(frames) - 1, min(len(frames), limit)).round().astype(int):
                yield _text(f"At {frames[index][0]:.2f} s:")
                yield _url("image_url", "image/jpeg", frames[index][1])
            return
        yield _text(f"{label}, {attachment.fps:g} frames a second:" if attachment.fps else f"{label}:")
        if medium == "audio":
            sound = {"data": as_base64(attachment.data), "format": "wav"}
            yield {"type": "input_audio", "input_audio": sound}
        else:
            yield _url(f"{medium}_url", attachment.mime_type, attachment.data)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _url(kind: str, mime_type: str, data: bytes) -> dict[str, Any]:
    return {"type": kind, kind: {"url": f"data:{mime_type};base64,{as_base64(data)}"}}


def _reply(body: dict[str, Any]) -> Reply:
    choice, usage = (body.get("choices") or [{}])[0], body.get("usage") or {}
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    fault = None
    if finish == "length":
        fault = "the reply was truncated (length)"
    elif finish == "content_filter" or message.get("refusal"):
        fault = f"the request was blocked ({message.get('refusal') or finish})"
    text = str(message.get("content") or "")
    tokens_in, total = usage.get("prompt_tokens"), usage.get("total_tokens")
    # Some services bill thinking that only the total counts.
    tokens_out = total - tokens_in if total and tokens_in else usage.get("completion_tokens")
    return Reply(text, body, body.get("model"), tokens_in, tokens_out, fault)
