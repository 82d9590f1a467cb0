base: images.yaml
data:
  root: data/tiny_imagenet
model:
  size: 64
  mean: [0.4802, 0.4480, 0.3975]
  std: [0.2770, 0.2691, 0.2821]
memory:
  size: 1000
train:
  epochs: 100
