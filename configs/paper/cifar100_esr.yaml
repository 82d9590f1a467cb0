base: cifar100_replay.yaml
method: esr
terms:
  fea:
    weight: 1
