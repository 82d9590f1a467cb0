base: ../ucf101_icarl_im.yaml
data:
  tasks: 20
