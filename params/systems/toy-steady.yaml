# Procedural: drawn by rules, with no model. It has no deliberate fault.
system:
  name: toy-steady
  paradigm: procedural toy
  cases: params/scenarios/toy
  profile: laptop
  interval: 5
  recipe:
    kind: toy
