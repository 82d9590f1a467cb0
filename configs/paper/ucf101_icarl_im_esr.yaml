# ESR's selection and loss as published, carried over to video.
base: ucf101_icarl_im.yaml
regularizers: [im, fea]
memory:
  selector: esr
