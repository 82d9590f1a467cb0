base: cifar10_replay.yaml
method: esr
terms:
  fea:
    weight: 1
