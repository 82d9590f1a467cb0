base: ucf101_icarl.yaml
regularizers: [im]
