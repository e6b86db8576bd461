# Procedural: drawn by rules, with no model. Some chunks freeze, black out or flash, and it answers late.
system:
  name: toy-glitchy
  paradigm: procedural toy
  cases: params/scenarios/toy
  profile: laptop
  interval: 5
  recipe:
    kind: toy
    glitches: true
    delay_s: 2
