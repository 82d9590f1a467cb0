base: ucf101_icarl.yaml
data:
  root: data/activitynet_vclimb
memory:
  size: 4000
