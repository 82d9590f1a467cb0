base: base/cifar100.yaml
method: refresh
train:
  weight_decay: 1.0e-4
