base: ../hmdb51_icarl_im.yaml
data:
  tasks: 20
