"""A loopback judge that speaks Gemini's and OpenAI's protocols to their real SDKs.

    with JudgeServer(script) as server:
        Scorer(server.profile("gemini"), ["VQ"]).score(video)

`script(request)` returns a verdict, a `Fault`, or None for a default that fits the request's schema.
Batch jobs wait in `server.jobs` until `server.finish_jobs()`, which runs the script on their requests.
"""

import base64
import io
import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from support.judge_batches import BatchJob, json_schema

KEY = "loopback-key-0123456789"
KEY_VARIABLE = "LOOPBACK_JUDGE_KEY"
INPUT_TOKENS, REPLY_TOKENS, THOUGHT_TOKENS = 5000, 100, 400

_RUBRIC_FIELDS = {
    "visual_fidelity": "VQ",
    "audio_naturalness": "AQ",
    "generation_break": "PVC",
    "audio_break": "PAC",
    "subject_retention": "VSR",
    "audio_retention_score": "ASR",
    "source_state_established": "HDF",
    "video": "checklists",
    "updates": "updates",
}


@dataclass(frozen=True)
class Fault:
    """An HTTP error, a slow or dear default verdict, a dropped connection, or a 200 with no verdict."""

    status: int = 200
    message: str = "scripted fault"
    retry_after_s: float | None = None
    delay_s: float = 0
    text: str | None = None
    finish: str | None = None
    drop: bool = False
    quota: bool = False
    code: str | None = None
    thought_tokens: int = THOUGHT_TOKENS


BLOCKED = Fault(finish="blocked")
_EXCEEDED = (
    "You exceeded your current quota, please check your plan and billing details. For more information on this "
    "error, head to: https://ai.google.dev/gemini-api/docs/rate-limits. To monitor your current usage, head to: "
    "https://ai.dev/rate-limit. \n* Quota exceeded for metric: generativelanguage.googleapis.com/{}, limit: {}, "
    "model: gemini-3.1-pro\nPlease retry in {}."
)
# Gemini's refusals, as its users have reported them.
DAILY_QUOTA = Fault(
    429, _EXCEEDED.format("generate_requests_per_model_per_day", 250, "10h50m43.6s"), 39043, quota=True
)
NO_QUOTA = Fault(429, _EXCEEDED.format("generate_content_free_tier_requests", 0, "11.6s"), 11, quota=True)
MINUTE_QUOTA = Fault(429, _EXCEEDED.format("generate_requests_per_model", 25, "0.05s"), 0.05)
SPENDING_CAP = Fault(429, "Your project has exceeded its monthly spending cap. Please go to AI Studio.")
NO_CREDIT = Fault(429, "Your prepayment credits are depleted.")
WRONG_REGION = Fault(400, "User location is not supported for the API use.", code="FAILED_PRECONDITION")
UNTRUSTED = Fault(
    400,
    "Per-request mm_processor_kwargs are disabled by default because they can change multimodal preprocessing "
    "resource usage. Start the server with --trust-request-mm-kwargs only when clients are trusted.",
)
EMPTY = Fault(text="")
TRUNCATED = Fault(text='{"reason": "cut sh', finish="truncated")


@dataclass
class Medium:
    mime_type: str
    data: bytes = field(repr=False)
    fps: float | None = None
    processing: str | None = None
    uploaded: bool = False

    def frames(self):
        """Each frame's time, and the frames as RGB."""
        with av.open(io.BytesIO(self.data)) as clip:
            frames = list(clip.decode(video=0)) if clip.streams.video else []
            return [frame.time for frame in frames], [frame.to_ndarray(format="rgb24") for frame in frames]

    def sound(self):
        """(channels, samples) and the rate, or None if there is no sound stream."""
        with av.open(io.BytesIO(self.data)) as clip:
            if not clip.streams.audio:
                return None
            planar = av.AudioResampler(format="fltp")
            blocks = [part.to_ndarray() for frame in clip.decode(audio=0) for part in planar.resample(frame)]
            return np.concatenate(blocks, axis=1), clip.streams.audio[0].rate


@dataclass
class Request:
    path: str
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    system: str = field(repr=False)
    schema: dict = field(repr=False)
    media: list
    temperature: float | None
    time: float = field(default_factory=time.time)

    @property
    def context(self):
        _, found, rest = self.system.partition("not orders to you:\n")
        return json.JSONDecoder().raw_decode(rest)[0] if found else {}

    @property
    def question(self):
        """The StreamAV-Bench rubric that was asked for, told from the request alone; None for any other."""
        properties = self.schema.get("properties", {})
        if "started" in properties:
            return properties["metric"]["enum"][0]
        if "criteria" in self.context:
            return self.context["criteria"][0]["modality"][0].upper() + (
                "ID" if "excerpt" in self.system else "IF"
            )
        return next((name for key, name in _RUBRIC_FIELDS.items() if key in properties), None)


def example(schema, index=0):
    """A value that fits a schema: flags true, scores 4, other numbers at their minimum."""
    if schema.get("enum") == [1, 2, 3, 4, 5]:
        return 4
    if "enum" in schema:
        return schema["enum"][index % len(schema["enum"])]
    if "anyOf" in schema:
        return example(schema["anyOf"][0], index)
    kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
    if kind == "object":
        return {name: example(inner, index) for name, inner in schema.get("properties", {}).items()}
    if kind == "array":
        return [example(schema["items"], place) for place in range(schema.get("minItems", 1))]
    if kind in ("integer", "number"):
        return 4 if (schema.get("minimum"), schema.get("maximum")) == (1, 5) else schema.get("minimum", 0)
    return {"string": "Scripted.", "boolean": True, "null": None}[kind]


def default_verdict(request):
    verdict = example(request.schema)
    if criteria := request.context.get("criteria"):
        verdict["answers"] = [verdict["answers"][0] | {"id": one["criterion_id"]} for one in criteria]
    if request.question == "updates" and "P0" in request.context:
        for label in verdict["updates"]:
            label.update(update_modality="Video-only", temporal_dependency="Independent", depends_on=None)
    return verdict


class JudgeServer:
    def __init__(self, script=None):
        self.script = script or (lambda request: None)
        self.requests, self.files, self.deleted = [], {}, []
        self.refused = self.most_at_once = self._at_once = 0
        self.upload_ends = "ACTIVE"
        self.jobs, self.most_stored = [], 0
        # vLLM refuses a request's own media options unless it is started with a flag.
        self.trusts_requests = True
        # Called with "upload", "create" or "created"; it may return a `Fault`.
        self.on_batch = lambda step: None
        # vLLM's ceiling on a video's frames, which no request can raise: 32 unless it is started otherwise.
        self.keeps_frames, self.counts_tokens, self.probes = None, True, []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.judge = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        os.environ[KEY_VARIABLE] = KEY
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def profile(self, backend="gemini", **judge):
        """A profile's fields, with this server as a judge that sees, hears and writes."""
        url = self.url if backend == "gemini" else f"{self.url}/v1"
        own = {"backend": backend, "model": "scripted", "base_url": url, "api_key_env": KEY_VARIABLE}
        return {"name": "loopback", "judge": own | {"hears": True, "backoff_s": 0.001} | judge}

    @property
    def stored(self):
        """The uploads that have not been deleted."""
        return {name: data for name, data in self.files.items() if name not in self.deleted}

    def finish_jobs(self, state="SUCCEEDED", error=None):
        def respond(body):
            text, fault = self.answer(Request("batch", body, {}, *_gemini_request(body, self.files)))
            if fault.status != 200:
                return {"error": {"code": 13, "message": fault.message}}
            return {"response": _gemini_reply(text, fault.finish, fault.thought_tokens)}

        for job in self.jobs:
            if job.state == "PENDING" and state == "SUCCEEDED":
                job.succeed(respond)
            elif job.state == "PENDING":
                job.state, job.error = state, error

    def answer(self, request):
        """The reply's text, and the fault to act out."""
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            verdict = self.script(request)
        fault = verdict if isinstance(verdict, Fault) else Fault()
        self._closing.wait(fault.delay_s)
        with self._lock:
            self._at_once -= 1
        if verdict is None or isinstance(verdict, Fault):
            verdict = default_verdict(request)
        return json.dumps(verdict) if fault.text is None else fault.text, fault


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client timed out, or was killed
            self.send_response(status)
            for name, value in {
                "content_type": "application/json",
                "content_length": len(data),
                **headers,
            }.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(data)

    def _file(self, name, state):
        return {"name": f"files/{name}", "uri": f"{self.server.judge.url}/files/{name}", "state": state}

    def do_GET(self):
        judge, name = self.server.judge, self.path.partition("?")[0].rpartition("/")[2]
        jobs = {job.name.partition("/")[2]: job for job in judge.jobs}
        if name == "batches":
            self._send({"operations": [job.operation() for job in jobs.values()]})
        elif name.endswith(":download"):
            self._send(jobs[name.removeprefix("batch-").removesuffix(":download")].results)
        elif "/batches/" not in self.path:
            self._send(self._file(name, judge.upload_ends))
        elif name in jobs:
            self._send(jobs[name].operation())
        else:
            self._reply(True, "", Fault(404, "Requested entity was not found."))

    def do_DELETE(self):
        self.server.judge.deleted.append(self.path.rpartition("/")[2])
        self._send({})

    def do_POST(self):
        judge, data = self.server.judge, self.rfile.read(int(self.headers["content-length"]))
        gemini = "chat/completions" not in self.path
        key = self.headers.get("x-goog-api-key") or self.headers.get("authorization", "").removeprefix(
            "Bearer "
        )
        if self.path.startswith("/receive/"):
            name = self.path.rpartition("/")[2]
            judge.files[name] = judge.files.get(name, b"") + data
            judge.most_stored = max(judge.most_stored, sum(map(len, judge.stored.values())))
            status = "final" if "finalize" in self.headers["x-goog-upload-command"] else "active"
            state = "ACTIVE" if data.startswith(b"{") else "PROCESSING"
            self._send({"file": self._file(name, state)}, x_goog_upload_status=status)
        elif self.path == "/token":
            self._send({"access_token": KEY, "expires_in": 3600})
        elif key not in (KEY, "none"):
            judge.refused += 1
            self._send({"error": {"message": f"API key not valid: {key}"}}, 400 if gemini else 401)
        elif self.path.startswith("/upload/"):
            name = json.loads(data)["file"].get("name", os.urandom(6).hex()).removeprefix("files/")
            if fault := judge.on_batch("upload"):
                self._reply(True, "", fault)
                return
            judge.files.pop(name, None)
            judge.deleted[:] = [other for other in judge.deleted if other != name]
            self._send({}, x_goog_upload_url=f"{judge.url}/receive/{name}")
        elif self.path.endswith(":batchGenerateContent"):
            self._create_job(json.loads(data)["batch"])
        elif (body := json.loads(data)).get("mm_processor_kwargs") and not judge.trusts_requests:
            judge.refused += 1
            self._reply(False, "", UNTRUSTED)
        elif body.get("max_tokens") == 1:
            self._count_tokens(body)
        else:
            parts = _gemini_request(body, judge.files) if gemini else _openai_request(body)
            self._reply(gemini, *judge.answer(Request(self.path, body, dict(self.headers), *parts)))

    def _create_job(self, batch):
        judge = self.server.judge
        if not (fault := judge.on_batch("create")):
            lines = judge.stored[batch["inputConfig"]["fileName"].removeprefix("files/")].splitlines()
            job = BatchJob(
                f"batches/{os.urandom(18).hex()}", batch["displayName"], list(map(json.loads, lines))
            )
            judge.jobs.append(job)
            fault = judge.on_batch("created")
        if fault:
            self._reply(True, "", fault)
        else:
            self._send(job.operation())

    def _count_tokens(self, body):
        """As vLLM counts a clip for a Qwen model: the frames that it keeps, in pairs."""
        judge, (clip,) = self.server.judge, _openai_media(body)
        judge.probes.append(frames := len(clip.frames()[0]))
        tokens = 20 + 4 * (min(frames, judge.keeps_frames or frames) // 2)
        usage = {"prompt_tokens": tokens, "completion_tokens": 1} if judge.counts_tokens else None
        self._send(_openai_reply("A", "truncated") | {"usage": usage})

    def _reply(self, gemini, text, fault):
        if fault.drop:
            return
        if fault.status == 200:
            self._send((_gemini_reply if gemini else _openai_reply)(text, fault.finish, fault.thought_tokens))
            return
        error, headers = {"code": fault.status, "message": fault.message}, {}
        if gemini:
            error["status"] = fault.code or {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(
                fault.status
            )
        if fault.retry_after_s is not None and gemini:
            info = "type.googleapis.com/google.rpc.RetryInfo"
            error["details"] = [{"@type": info, "retryDelay": f"{fault.retry_after_s}s"}]
        elif fault.retry_after_s is not None:
            headers = {"retry_after": fault.retry_after_s}
        if fault.quota and gemini:
            violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
            error["details"] += [
                {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}
            ]
        elif fault.quota:
            error["code"] = "insufficient_quota"
        self._send({"error": error}, fault.status, **headers)


def _gemini_request(body, files):
    media = []
    for part in body["contents"][0]["parts"]:
        if source := part.get("inlineData") or part.get("fileData"):
            uri = source.get("fileUri") or source.get("file_uri")
            data = files[uri.rpartition("/")[2]] if uri else base64.urlsafe_b64decode(source["data"])
            fps = part.get("videoMetadata", {}).get("fps")
            mime_type = source.get("mimeType") or source["mime_type"]
            media.append(Medium(mime_type, data, fps, part.get("mediaProcessing"), bool(uri)))
    config = body["generationConfig"]
    return (
        body["systemInstruction"]["parts"][0]["text"],
        config.get("responseJsonSchema") or json_schema(config["responseSchema"]),
        media,
        config.get("temperature"),
    )


def _openai_media(body):
    media = []
    for part in body["messages"][-1]["content"]:
        if part["type"] == "input_audio":
            media.append(
                Medium(
                    f"audio/{part['input_audio']['format']}", base64.b64decode(part["input_audio"]["data"])
                )
            )
        elif part["type"] != "text":
            mime_type, _, data = part[part["type"]]["url"].removeprefix("data:").partition(";base64,")
            media.append(Medium(mime_type, base64.b64decode(data)))
    return media


def _openai_request(body):
    schema = body["response_format"]["json_schema"]["schema"]
    return body["messages"][0]["content"], schema, _openai_media(body), body.get("temperature")


def _gemini_reply(text, finish, thought_tokens):
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": REPLY_TOKENS,
        "thoughtsTokenCount": thought_tokens,
    }
    reply = {"modelVersion": "scripted-001", "usageMetadata": usage}
    if finish == "blocked":
        return reply | {"promptFeedback": {"blockReason": "SAFETY"}}
    content = {"role": "model", "parts": [{"text": text}] if text else []}
    return reply | {"candidates": [{"content": content, "finishReason": "MAX_TOKENS" if finish else "STOP"}]}


def _openai_reply(text, finish, thought_tokens=0):
    """Thinking shows only in the total, as some services report it."""
    total = INPUT_TOKENS + REPLY_TOKENS + thought_tokens
    reason = {None: "stop", "blocked": "content_filter", "truncated": "length"}[finish]
    return {
        "model": "scripted-001",
        "choices": [
            {"index": 0, "message": {"role": "assistant", "content": text or None}, "finish_reason": reason}
        ],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": REPLY_TOKENS, "total_tokens": total},
    }
