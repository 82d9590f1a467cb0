# X-CLIP was trained on Kinetics-400, which shares classes with ActivityNet, so say so beside any result.
base: ucf101_icarl_im_fast.yaml
data:
  root: data/activitynet
  tasks: 10
memory:
  size: 4000
