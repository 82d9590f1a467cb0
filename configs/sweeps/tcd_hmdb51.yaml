# TCD's table for HMDB51. Each seed also draws the order of the classes.
metrics: [linear.average_incremental_accuracy, nme.average_incremental_accuracy]
sweep:
  - config: [protocols/tcd/hmdb51_5, protocols/tcd/hmdb51_1]
    seed: [1000, 1993, 2021]
