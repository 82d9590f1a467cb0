base: ucf101_icarl_im.yaml
data:
  root: data/hmdb51
  tasks: 10
memory:
  size: 1020
