# TCD's protocol on official split 1 of HMDB51: 26 classes, then steps of 5.
base: ucf101_10.yaml
data:
  root: data/hmdb51
  first_task: 26
  tasks: 6
model:
  backbone: resnet50.tv_in1k
