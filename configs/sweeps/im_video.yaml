# IM paper, Tables 8 and 9.
sweep:
  - config: [paper/ucf101_icarl, paper/ucf101_icarl_im]
    memory.size: [505, 1010, 2020]
  - config: [paper/activitynet_icarl, paper/activitynet_icarl_im]
    memory.size: [1000, 2000, 4000]
