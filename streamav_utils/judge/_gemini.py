"""Gemini through google-genai, called as the official evaluator calls it."""

import io
import json
import re
import time
from contextlib import ExitStack, suppress

import httpx2
from google import genai
from google.genai import errors, types

from streamav_utils.judge._transport import Attachment, CallFailed, Reply, api_key, retry_after_s, user_turn
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings


class Gemini:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._inline_limit = settings.inline_limit_mib * 2**20
        # The SDK's own retries stay off: they would pass by the rate limit and the spending cap.
        options = types.HttpOptions(
            api_version=settings.api_version,
            base_url=settings.base_url,
            timeout=int(settings.timeout_s * 1000),
        )
        self._client = genai.Client(vertexai=False, api_key=api_key(settings), http_options=options)

    def send(self, question: Question, attachments: list[Attachment]) -> Reply:
        size = sum(len(attachment.data) for attachment in attachments)
        inline = size <= self._inline_limit
        config = types.GenerateContentConfig(
            system_instruction=question.instruction,
            response_mime_type="application/json",
            response_json_schema=question.schema,
            temperature=question.temperature,
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        try:
            with ExitStack() as uploads:
                parts = [self._part(attachment, None if inline else uploads) for attachment in attachments]
                turn = types.Content(role="user", parts=[types.Part(text=user_turn(question)), *parts])
                return _reply(
                    self._client.models.generate_content(
                        model=self._settings.model, contents=turn, config=config
                    )
                )
        except errors.APIError as error:
            too_large = error.code == 413 or (error.code == 400 and "payload size" in str(error.message))
            if too_large and inline and size:
                self._inline_limit = min(self._inline_limit, size - 1)
                return self.send(question, attachments)
            raise _refusal(error) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise CallFailed(f"no connection ({error})", sent=False) from None
        except httpx2.TimeoutException:
            raise CallFailed(f"no reply within {self._settings.timeout_s:g} s") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise CallFailed(f"a broken response ({type(error).__name__})") from None

    def _part(self, attachment: Attachment, uploads: ExitStack | None) -> types.Part:
        if uploads is None:
            part = types.Part.from_bytes(data=attachment.data, mime_type=attachment.mime_type)
        else:
            part = types.Part.from_uri(
                file_uri=self._upload(attachment, uploads), mime_type=attachment.mime_type
            )
        if attachment.fps:
            part.video_metadata = types.VideoMetadata(fps=attachment.fps)
            # Otherwise the model may choose which parts of the clip to watch.
            part.media_processing = types.MediaProcessing.STATIC
        return part

    def _upload(self, attachment: Attachment, uploads: ExitStack) -> str:
        files = self._client.files
        file = files.upload(file=io.BytesIO(attachment.data), config={"mime_type": attachment.mime_type})
        name, deadline, wait_s = str(file.name), time.monotonic() + self._settings.timeout_s, 0.1
        uploads.callback(self._delete, name)
        while file.state == types.FileState.PROCESSING and time.monotonic() < deadline:
            time.sleep(wait_s := min(2 * wait_s, 5))
            file = files.get(name=name)
        if file.state != types.FileState.ACTIVE:
            raise CallFailed(f"an uploaded clip was left {file.state and file.state.value}", 503)
        return str(file.uri)

    def _delete(self, name: str) -> None:
        # Uploads expire by themselves, so a failure here must not cost the verdict.
        with suppress(errors.APIError, httpx2.HTTPError):
            self._client.files.delete(name=name)


def _refusal(error: errors.APIError) -> CallFailed:
    details = json.dumps(error.details)
    delay = re.search(r'"retryDelay": "(\d+\.?\d*)s"', details)
    wait_s = max(float(delay[1]) if delay else 0, retry_after_s(getattr(error.response, "headers", {})))
    status = error.code
    # Gemini reports a bad key as a bad request, and a used-up daily quota as a matter of seconds.
    if status == 400 and re.search("API[_ ]key", details, re.IGNORECASE):
        status = 401
    elif status == 429 and "PerDay" in details:
        status = 402
    return CallFailed(f"HTTP {error.code}: {error.message}", status, wait_s)


def _reply(response: types.GenerateContentResponse) -> Reply:
    blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    finish = response.candidates[0].finish_reason if response.candidates else None
    fault = None
    if blocked:
        fault = f"the request was blocked ({blocked.value})"
    elif finish == types.FinishReason.MAX_TOKENS:
        fault = "the reply was truncated (MAX_TOKENS)"
    elif finish not in (None, types.FinishReason.STOP):
        fault = f"the reply was blocked or cut short ({finish and finish.value})"
    usage = response.usage_metadata
    return Reply(
        response.text or "",
        response.model_dump(mode="json", exclude_none=True, exclude={"sdk_http_response", "parsed"}),
        response.model_version,
        usage.prompt_token_count if usage else None,
        (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0) if usage else None,
        fault,
    )
