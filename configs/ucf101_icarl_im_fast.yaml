# The main job's method on a frozen X-CLIP: each clip is encoded once, and only a small adapter and the head train.
# X-CLIP was trained on Kinetics-400, which shares classes with UCF-101, so say so beside any result.
base: ucf101_icarl_im.yaml
readout: linear  # ahead of the nearest mean on validation groups; a run reports both
model:
  backbone: microsoft/xclip-base-patch32
  freeze: all
  tail: adapter
  dropout: 0.1
train:
  optimizer: adamw
  weight_decay: 0.01
  warmup_epochs: 1
  schedule: cosine
