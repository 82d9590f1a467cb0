# 51 classes, then steps of 5.
base: ucf101_10.yaml
data:
  tasks: 11
