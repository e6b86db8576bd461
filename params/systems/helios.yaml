# The distilled model; the paper does not say which variant it ran. Its script downloads the weights.
system:
  name: Helios
  paradigm: cascaded
  chunks: {first: 33, next: 33, fps: 24}
  recipe:
    kind: command
    checkout:  # FILL IN: your clone of github.com/PKU-YuanGroup/Helios (checked at 2276f8f)
    python:  # FILL IN: the interpreter of its environment
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    reference_image: [--sample_type, i2v, --image_path, "{reference_image}"]
    reference_video: [--sample_type, v2v, --video_path, "{reference_video}"]
    launch:
      arguments: [
        infer_helios.py,
        --base_model_path, &model BestWishYsh/Helios-Distilled, --transformer_path, *model,
        --guidance_scale, "1.0", --is_enable_stage2, --is_amplify_first_chunk,
        --pyramid_num_inference_steps_list, 2, 2, 2,
        --num_frames, "{frames}",
        --seed, "{seed}",
        --output_folder, "{output_folder}",
        --prompt_txt_path, "{prompt_file}",
      ]
      prompt_file: lines
      output: 0.mp4
      timing:
        start: "^Processing prompts"
        first_chunk: '^ *0%\|'  # each chunk opens a progress bar
        first_chunk_count: 2
    interactive:
      arguments: [
        infer_helios.py,
        --base_model_path, *model, --transformer_path, *model,
        --guidance_scale, "1.0", --is_enable_stage2, --is_amplify_first_chunk,
        --pyramid_num_inference_steps_list, 2, 2, 2,
        --num_frames, "{frames}",
        --seed, "{seed}",
        --output_folder, "{output_folder}",
        --interactive_prompt_csv_path, "{prompt_file}",
        --use_interpolate_prompt,
        --interpolate_time, "{chunks_per_row}",
        --interpolation_steps, 0,  # switch at once; its default blends over three chunks
      ]
      prompt_file: helios-csv
