# The default recipe of `vidcl learn`. It takes no gradient step (docs/default-recipe.md).
method: frozen
readout: cues
model:
  temporal: subject
  backbone: vit_small_patch14_dinov2.lvd142m  # finds the subject, and sees its pose
  scene: microsoft/xclip-base-patch32  # sees the whole view
  text: true  # and reads the classes' names
  segments: 32
  keyframes: 8
  size: 448
augment:
  crop: whole
memory:
  size: 20000  # clips whose features are kept
  pictures: 500MB  # of their frames, from which `vidcl upgrade` rebuilds the model
