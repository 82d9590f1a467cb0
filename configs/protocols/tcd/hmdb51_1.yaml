# 26 classes, then one at a time.
base: hmdb51_5.yaml
data:
  tasks: 26
