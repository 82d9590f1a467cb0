# The ESR paper's setting. It leaves out the epochs, the batch size, the bottleneck's width and the
# class order, so those are vidcl's choices.
base: images.yaml
data:
  class_order_seed: 0
model:
  backbone: cifar_resnet50
  bottleneck: 256
  size: 32
  mean: [0.5071, 0.4865, 0.4409]
  std: [0.2673, 0.2564, 0.2762]
memory:
  size: 800
  alpha: 0.25
train:
  epochs: 10
  lr: 1.0e-3
  momentum: 0.9
