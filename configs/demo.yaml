# The main job in small, on generated videos: six classes in three tasks, and no download.
method: icarl
regularizers: [im]
data:
  root: data/demo
  generate: shapes
  tasks: 3
model:
  backbone: slim_resnet18
  pretrained: false
  segments: 4
  size: 32
  dropout: 0.1
memory:
  size: 48
  frames: 4
  selector: energy
train:
  epochs: 12
  batch_size: 16
  lr: 0.03
