base: ucf101_icarl_im.yaml
data:
  root: data/activitynet
  tasks: 10
memory:
  size: 4000
