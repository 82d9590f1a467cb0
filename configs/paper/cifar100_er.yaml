base: base/cifar100.yaml
method: er
train:
  lr: 0.1
