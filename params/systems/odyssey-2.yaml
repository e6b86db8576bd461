# A web system. The first run exports the prompt schedule; later runs import your recordings.
system:
  name: Odyssey-2
  paradigm: cascaded
  recipe:
    kind: web
    videos:  # the folder of recordings; by default, recordings/ in the output folder
    start_s: 0  # where the rollout begins in each; starts.csv in that folder sets it case by case
    crop:  # [left, top, width, height] of the picture in a screen recording
    foley: hunyuanvideo-foley  # its paths are in that file; null leaves the videos silent
    warning: its streams are reported to end at 150 s; a recording shorter than its case is refused
