# TCD's table for UCF-101. Each seed also draws the order of the classes.
metrics: [linear.average_incremental_accuracy, nme.average_incremental_accuracy]
sweep:
  - config: [protocols/tcd/ucf101_10, protocols/tcd/ucf101_5, protocols/tcd/ucf101_2]
    seed: [1000, 1993, 2021]
