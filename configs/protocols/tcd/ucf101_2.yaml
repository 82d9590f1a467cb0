# 51 classes, then steps of 2.
base: ucf101_10.yaml
data:
  tasks: 26
