# The recipe learn_light as a benchmark. For the default recipe, run `vidcl train learn`.
base: learn_light.yaml
data:
  root: data/ucf101
