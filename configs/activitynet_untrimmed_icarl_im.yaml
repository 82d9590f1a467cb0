# Prepare the store with --untrimmed.
base: activitynet_icarl_im.yaml
data:
  root: data/activitynet_untrimmed
