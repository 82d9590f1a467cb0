base: activitynet_icarl.yaml
regularizers: [im]
