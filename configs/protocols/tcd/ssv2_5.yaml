# 84 classes, then steps of 5.
base: ssv2_10.yaml
data:
  tasks: 19
