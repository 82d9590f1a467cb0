# Generated classes that differ only in the direction of motion. With model.temporal=tsn they cannot be learnt.
base: demo.yaml
data:
  root: data/demo_motion
  generate: motion
  tasks: 2
model:
  temporal: tsm
augment:
  crop: whole
  flip: false  # a flip would turn Left into Right
train:
  epochs: 20
