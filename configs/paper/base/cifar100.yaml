base: images.yaml
data:
  root: data/cifar100
model:
  size: 32
  mean: [0.5071, 0.4867, 0.4408]
  std: [0.2675, 0.2565, 0.2761]
memory:
  size: 500
train:
  epochs: 50
  milestones: [35, 45]
