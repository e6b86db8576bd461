"""The stand-in generators. Each takes the flags, files and units of the real script, and prints its markers.

Frame n is a flat grey of level 2n (mod 256). A prompt of CRASH, HANG, ABANDON, NOTHING or SHORT misbehaves so.
"""

import argparse
import csv
import json
import math
import os
import re
import runpy
import subprocess
import sys
import time
import wave
from pathlib import Path

import av
import numpy as np
import psutil
import yaml
from support.videos import tone, write_video


def _flags(required="", optional="", switches="", lists=""):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for names, options in (
        (required, {"required": True}),
        (optional, {}),
        (switches, {"action": "store_true"}),
        (lists, {"nargs": "+"}),
    ):
        for name in names.split():
            parser.add_argument(f"--{name}", **options)
    return parser.parse_args()


def _exist(*paths):
    assert all(Path(path).exists() for path in paths), paths


def _note(**call):
    with Path("calls.jsonl").open("a") as file:
        file.write(json.dumps(call) + "\n")


def _say(text):
    """Print, and wait until the harness has read it, so that on a busy machine markers keep distinct times."""
    print(text, end="", flush=True)
    log, harness = os.fstat(sys.stdout.fileno()), psutil.Process().parent()
    while psutil.LINUX and not any(
        file.path.endswith(".log") and file.mode == "r" and file.position >= log.st_size
        for file in harness.open_files()
    ):
        time.sleep(0.005)
    time.sleep(0.03)


def _generate(path, frames, fps, prompts, start, marks=(), sound=False, **call):
    time.sleep(float(os.environ.get("LOAD_S", 0)))
    _note(frames=frames, prompts=prompts, loaded_at=time.time(), **call)
    _say(f"{start}\n")
    _say("".join(marks))
    if prompts[0] == "CRASH":
        raise MemoryError("CUDA out of memory")
    if prompts[0] in ("HANG", "ABANDON"):
        worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        Path("worker.pid").write_text(str(worker.pid))
        worker.wait(2.5 if prompts[0] == "ABANDON" else None)
    if prompts[0] != "NOTHING":
        levels = (2 * np.arange(frames // 2 if prompts[0] == "SHORT" else frames) % 256).astype(np.uint8)
        pictures = np.broadcast_to(levels[:, None, None, None], (len(levels), 32, 48, 3))
        write_video(Path(path), pictures, fps, tone(frames / fps) if sound else None, crf=0)


def _wan_frames(latents):
    assert latents % 3 == 0
    return 4 * latents - 3


def _only_line(path):
    (line,) = Path(path).read_text(encoding="utf-8").splitlines()
    return line


def _forcing_flags():
    required = "config_path checkpoint_path data_path output_folder seed"
    args = _flags(required, "num_output_frames", "use_ema save_with_index")
    _exist(args.config_path, args.checkpoint_path)
    assert args.save_with_index
    return args, "ema" if args.use_ema else "regular"


def rolling_forcing(mark="window_index: {}\n"):
    args, model = _forcing_flags()
    frames, prompts = _wan_frames(int(args.num_output_frames)), [_only_line(args.data_path)]
    marks = [mark.format(n) for n in range(7)]
    path = f"{args.output_folder}/0-0_{model}.mp4"
    _generate(path, frames, 16, prompts, "Number of prompts: 1", marks, seed=int(args.seed))


def deep_forcing():
    rolling_forcing("current_timestep: {}\n")


def infinity_rope():
    args, model = _forcing_flags()
    assert args.use_ema != ("causal_forcing" in args.checkpoint_path), "that checkpoint lacks those weights"
    line = _only_line(args.data_path)
    assert ";" not in line and "#" not in line, "subtitles or a scene cut"
    parts = [re.fullmatch(r"([^\[]*)\[([\d.]+)s\]", part.strip()).groups() for part in line.split("|")]
    seconds = [float(length) for _, length in parts]
    latents = math.ceil(int(sum(seconds) * 16) // 4 / 3) * 3
    switches = (3 * np.cumsum([int(length * 16 / 12) for length in seconds[:-1]])).tolist()
    path, marks = f"{args.output_folder}/0-{args.seed}_{model}.mp4", ["current_timestep: 1000\n"] * 8
    prompts, call = [text for text, _ in parts], {"switches": switches, "seed": int(args.seed)}
    _generate(path, _wan_frames(latents), 16, prompts, "Number of prompts: 1", marks, **call)


def _configured(args, interactive, start, marks=(), model="lora"):
    config = yaml.safe_load(Path(args.config_path).read_text())
    assert config["model_kwargs"] == {"local_attn_size": 12}, "the stock settings were lost"
    assert config["save_with_index"] is True and config["num_samples"] == 1
    if model == "lora":
        _exist(config["generator_ckpt"], config["lora_ckpt"])
    prompts, switches = [_only_line(config["data_path"])], []
    if interactive:
        prompts = json.loads(prompts[0])["prompts"]
        switches = [int(x) for x in config["switch_frame_indices"].split(",") if x.strip()]
        assert len(switches) == len(prompts) - 1
    path, frames = (
        f"{config['output_folder']}/rank0-0-0_{model}.mp4",
        _wan_frames(config["num_output_frames"]),
    )
    _generate(path, frames, 16, prompts, start, marks, switches=switches, seed=config["seed"])


def longlive():
    _configured(_flags("config_path"), False, "Number of prompts: 1")


def memflow():
    marks = ["    - Block 0 generation time: 12.50 ms (1.00% of diffusion)\n"]
    _configured(_flags("config_path"), False, "Number of prompts: 1", marks)


def longlive_interactive():
    _configured(_flags("config_path"), True, "Number of prompt lines: 1")


def iamflow():
    args = _flags("config_path dit_quantized_ckpt llm_model_path vlm_model_path", "save_dir")
    _exist(args.dit_quantized_ckpt, args.llm_model_path, args.vlm_model_path, os.environ["WAN_MODEL_PATH"])
    _configured(args, True, "[IAM] Seed run 1/1: seed=0", ["  Block   0:       12.50 ms ( 1.00%)\n"], "iam")


def helios():
    args = _flags(
        "base_model_path transformer_path num_frames seed output_folder guidance_scale",
        "prompt_txt_path interactive_prompt_csv_path interpolate_time interpolation_steps "
        "sample_type image_path video_path",
        "is_enable_stage2 is_amplify_first_chunk use_interpolate_prompt",
        "pyramid_num_inference_steps_list",
    )
    chunks, switches = math.ceil(int(args.num_frames) / 33), []
    if args.prompt_txt_path:
        prompts = [_only_line(args.prompt_txt_path)]
    else:
        with Path(args.interactive_prompt_csv_path).open(encoding="utf-8") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: int(row["prompt_index"]))
        each = int(args.interpolate_time)
        assert args.use_interpolate_prompt and each > int(args.interpolation_steps or 3)
        assert {row["id"] for row in rows} == {"0"} and each * len(rows) == chunks
        changes = [n for n in range(1, len(rows)) if rows[n]["prompt"] != rows[n - 1]["prompt"]]
        prompts, switches = [rows[n]["prompt"] for n in (0, *changes)], [each * n for n in changes]
    _exist(*filter(None, (args.image_path, args.video_path)))
    marks = ["\n\r  0%|          | 0/6 [00:00<?, ?it/s]\x1b[A", "\n\r100%|##########| 6/6\x1b[A"] * 2
    start, frames = "\rProcessing prompts:   0%|   | 0/1", (33 * chunks - 1) // 4 * 4 + 1
    call = {"switches": switches, "seed": int(args.seed), "task": args.sample_type}
    _generate(f"{args.output_folder}/0.mp4", frames, 24, prompts, start, marks, **call)


def omniforcing():
    args = _flags("base-checkpoint gemma-path generator-ckpt prompt-file output-dir num-frames seed")
    _exist(args.base_checkpoint, args.gemma_path, args.generator_ckpt)
    frames, prompt = int(args.num_frames), _only_line(args.prompt_file)
    assert (frames - 25) % 24 == 0
    path, muxed = Path(args.output_dir) / "sample_000.mp4", prompt != "UNMUXED"
    _generate(path, frames, 24, [prompt], "[infer] sample_000 seed=0", sound=muxed, seed=int(args.seed))
    if not muxed:
        _write_wav(path.with_suffix(".wav"), tone(frames / 24, 24000) * 32767, 24000)


def ltx():
    required = "checkpoint-path spatial-upsampler-path gemma-root prompt num-frames output-path seed"
    args = _flags(required, "frame-rate", lists="distilled-lora image")
    _exist(args.checkpoint_path, args.spatial_upsampler_path, args.gemma_root, args.distilled_lora[0])
    assert int(args.num_frames) % 8 == 1 and (not args.image or args.image[1:] == ["0", "1.0"])
    call = {"image": args.image and _level(args.image[0]), "seed": int(args.seed)}
    _generate(args.output_path, int(args.num_frames), 24, [args.prompt], "", sound=True, **call)


def torchrun():
    assert sys.argv[1:3] == ["--standalone", "--nproc_per_node=1"]
    sys.argv, os.environ["RANK"] = sys.argv[3:], "0"
    runpy.run_path(sys.argv[0])


def hunyuan_video():
    args = _flags("prompt resolution model_path", "video_length seed output_path image_path rewrite")
    _exist(args.model_path)
    assert "RANK" in os.environ and args.resolution in ("480p", "720p") and int(args.video_length) % 4 == 1
    call = {"image": args.image_path and _level(args.image_path), "seed": int(args.seed)}
    start = "  HunyuanVideo Generation Task"
    _generate(args.output_path, int(args.video_length), 24, [args.prompt], start, **call)


def _level(picture):
    with av.open(picture) as container:
        return round(float(next(container.decode(video=0)).to_ndarray(format="rgb24").mean()))


def _write_wav(path, samples, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.asarray(samples).astype("<i2").tobytes())


def foley():
    """Piece n sounds as the constant 1000 (n + 1). As in the real one, it ends with the last frame's time."""
    args = _flags("model_path csv_path output_dir", "model_size", "enable_offload")
    _exist(args.model_path)
    Path(args.output_dir).mkdir(exist_ok=True)
    with Path(args.csv_path).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(rows):
        _say(f"INFO | Processing video: {row['video']}\n")
        assert not Path("broken").exists(), "Foley is broken"
        with av.open(row["video"]) as container:
            times = [frame.time for frame in container.decode(video=0)]
        assert times[0] == 0 and 0.64 <= times[-1] < 15
        _note(prompt=row["prompt"], level=_level(row["video"]))
        samples = np.full((int(times[-1] * 25) + 1) * 1920, 1000 * (number + 1))
        _write_wav(Path(args.output_dir) / f"{number:04d}.wav", samples, 48000)
