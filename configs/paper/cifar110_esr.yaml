base: cifar110_replay.yaml
method: esr
terms:
  fea:
    weight: 1
