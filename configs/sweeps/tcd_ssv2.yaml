# TCD's table for Something-Something v2, for which its authors ran one seed.
metrics: [linear.average_incremental_accuracy, nme.average_incremental_accuracy]
sweep:
  - config: [protocols/tcd/ssv2_10, protocols/tcd/ssv2_5]
