"""Any OpenAI-compatible server, such as vLLM or llama.cpp."""

import base64
import io
import json
import re
from collections.abc import Iterator
from typing import Any

import av
import httpx2
import numpy as np
import openai

from streamav_utils.judge._transport import (
    Attachment,
    CallFailed,
    Reply,
    api_key,
    jpeg,
    retry_after_s,
    user_turn,
)
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings


class Server:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=api_key(settings) or "none",
            timeout=settings.timeout_s,
            max_retries=0,
        )

    def send(self, question: Question, attachments: list[Attachment]) -> Reply:
        # Some servers ignore `response_format`, so the model is shown the schema too.
        system = (
            f"{question.instruction}\n\nThe reply must fit this JSON schema:\n{json.dumps(question.schema)}"
        )
        turn = [_text(user_turn(question)), *(part for item in attachments for part in self._parts(item))]
        messages: Any = [{"role": "system", "content": system}, {"role": "user", "content": turn}]
        name = re.sub(r"[^A-Za-z0-9]", "_", question.name)
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._settings.model,
                messages=messages,
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": name, "schema": question.schema, "strict": True},
                },
                temperature=openai.omit if question.temperature is None else question.temperature,
                extra_body=self._settings.extra_body,
            )
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            wait_s = retry_after_s(error.response.headers)
            status = 402 if error.code == "insufficient_quota" else error.status_code
            raise CallFailed(f"HTTP {error.status_code}: {said}", status, wait_s) from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise CallFailed(f"no connection ({error.__cause__})", sent=False) from None
            if isinstance(error, openai.APITimeoutError):
                raise CallFailed(f"no reply within {self._settings.timeout_s:g} s") from None
            raise CallFailed(f"a broken response ({type(error.__cause__).__name__})") from None
        try:
            return _reply(json.loads(response.text))
        except (ValueError, AttributeError, TypeError, KeyError):
            return Reply("", response.text[:2000], fault="the response is not a chat completion")

    def _parts(self, attachment: Attachment) -> Iterator[dict[str, Any]]:
        medium = attachment.mime_type.partition("/")[0]
        yield _text(f"Item {attachment.position}, {medium}:")
        if medium == "audio":
            yield {"type": "input_audio", "input_audio": {"data": _base64(attachment.data), "format": "wav"}}
        elif medium == "video" and self._settings.video_as == "frames":
            with av.open(io.BytesIO(attachment.data), "r", format="mp4") as clip:
                count = clip.streams.video[0].frames
                kept = set(np.linspace(0, count - 1, min(count, self._settings.max_frames)).round())
                for index, frame in enumerate(clip.decode(video=0)):
                    if index in kept:
                        yield _text(f"At {frame.time:.2f} s:")
                        yield _url("image_url", "image/jpeg", jpeg(frame.to_image()))
        else:
            yield _url(f"{medium}_url", attachment.mime_type, attachment.data)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _url(kind: str, mime_type: str, data: bytes) -> dict[str, Any]:
    return {"type": kind, kind: {"url": f"data:{mime_type};base64,{_base64(data)}"}}


def _reply(body: dict[str, Any]) -> Reply:
    choice, usage = (body.get("choices") or [{}])[0], body.get("usage") or {}
    message, finish = choice.get("message") or {}, choice.get("finish_reason")
    fault = None
    if finish == "length":
        fault = "the reply was truncated (length)"
    elif finish == "content_filter" or message.get("refusal"):
        fault = f"the request was blocked ({message.get('refusal') or finish})"
    text = str(message.get("content") or "")
    return Reply(
        text, body, body.get("model"), usage.get("prompt_tokens"), usage.get("completion_tokens"), fault
    )
