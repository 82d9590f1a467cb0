# The recipe of `vidcl learn` as a benchmark.
base: learn.yaml
data:
  root: data/ucf101
