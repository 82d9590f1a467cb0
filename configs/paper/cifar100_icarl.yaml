# Mammoth's iCaRL on a ResNet-18. Its penalty of 1e-5 on squared weights is a decay of 2e-5.
base: base/cifar100.yaml
method: icarl_mammoth
memory:
  size: 2000
train:
  lr: 0.3
  weight_decay: 2.0e-5
