# Generated classes that differ only in the direction of motion. With model.temporal=tsn they cannot be learnt.
base: demo.yaml
method: joint
regularizers: none
data:
  root: data/demo_motion
  generate: motion
model:
  temporal: tsm
augment:
  crop: pad
  flip: false  # a flip would turn Left into Right
train:
  epochs: 16
  schedule: cosine
