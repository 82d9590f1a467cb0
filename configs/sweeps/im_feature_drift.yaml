# IM paper, Tables 12 and 13. Report with --metric feature_drift.1 --metric feature_drift.2 --metric task.1 ...
sweep:
  - config: paper/cifar100_er
  - config: paper/cifar100_er_im
    terms.im.target: [current, buffer]
