# The main job at a size that a laptop runs in a minute, for a copy of UCF-101 with about a dozen classes.
base: ucf101_icarl_im.yaml
data:
  tasks: 3
model:
  backbone: resnet18.tv_in1k
  segments: 4
  size: 112
memory:
  size: 60
train:
  epochs: 2
  batch_size: 8
