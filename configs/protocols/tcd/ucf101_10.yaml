# TCD's protocol (Park, Kang and Han, ICCV 2021) with iCaRL as the method: 51 classes, then steps of 10.
# Prepare the store from official split 1. `vidcl sweep sweeps/tcd_ucf101` runs the three published orders.
method: icarl
seed: 1000
data:
  root: data/ucf101
  class_order: seed
  first_task: 51
  tasks: 6
model:
  backbone: resnet34.tv_in1k
  temporal: tsm
memory:
  size: 5
  unit: clips_per_class
train:
  batch_size: 32
  weight_decay: 5.0e-4
  milestones: [20, 30]
