base: ucf101_icarl_im.yaml
data:
  root: data/kinetics
  tasks: 10
memory:
  size: 8000
