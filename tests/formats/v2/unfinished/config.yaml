name: tiny
output: unfinished
seed: 0
method: icarl
regularizers:
- im
- der
terms:
  ce:
    weight: 1.0
    discount: none
  distillation:
    weight: 1.0
    discount: none
    teacher: cached
  im:
    weight: 0.5
    discount: ce
    target: current
    classes: all
  der:
    weight: 0.3
    discount: none
readout: nme
readouts: {}
mirror_means: false
false_alarms: 0.05
data:
  root: store
  generate: null
  tasks: 2
  first_task: null
  classes: null
  class_order_seed: null
  evaluate_on: test
  val_fraction: 0.25
model:
  backbone: tiny
  pretrained: false
  activation: default
  freeze: '2'
  tail: none
  tail_width: 128
  tokens: frames
  text: false
  temporal: tsn
  scene: null
  segments: 2
  keyframes: 8
  size: 16
  bottleneck: null
  dropout: 0.1
  head: growing
  cosine: false
  mean:
  - 0.485
  - 0.456
  - 0.406
  std:
  - 0.229
  - 0.224
  - 0.225
augment:
  crop: multiscale
  interpolation: bilinear
  flip: true
  views: 1
memory:
  size: 4
  unit: clips
  selector: herding
  balance: class
  frames: 8
  frame_policy: uniform
  codec: auto
  quality: null
  alpha: 0.3333333333333333
  prefer: uncertain
  strata: 4
train:
  epochs: 1
  first_task_epochs: null
  batch_size: 4
  accumulate: 1
  replay_batch_size: null
  drop_last: true
  optimizer: sgd
  lr: 0.03
  backbone_lr: null
  warmup_epochs: 0.0
  momentum: 0.9
  weight_decay: 0.0001
  clip_norm: 20.0
  schedule: step
  milestones: []
  lr_decay: 0.1
  precision: fp32
  device: cpu
  compile: auto
  workers: null
  checkpoint_seconds: 0.0
  tensorboard: false
