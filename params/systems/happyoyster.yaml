# A web system. The first run exports the prompt schedule; later runs import your recordings.
system:
  name: HappyOyster
  paradigm: native joint
  recipe:
    kind: web
    videos:  # the folder of recordings; by default, recordings/ in the output folder
    start_s: 0  # where the rollout begins in each; starts.csv in that folder sets it case by case
    crop:  # [left, top, width, height] of the picture in a screen recording
