# TCD's protocol on Something-Something v2: 84 classes, then steps of 10. Results are on the validation set.
base: ucf101_10.yaml
data:
  root: data/ssv2
  first_task: 84
  tasks: 10
model:
  backbone: resnet50.tv_in1k
augment:
  flip: false  # some classes differ only in left and right
memory:
  size: 20
