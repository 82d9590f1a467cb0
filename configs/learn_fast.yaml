# The fastest recipe of `vidcl learn`: X-CLIP alone, on two frames of a clip, with the classes' names.
# It suits classes that the scene gives away, and hardly sees motion (docs/default-recipe.md).
method: frozen
readout: cues
model:
  temporal: scene
  backbone: microsoft/xclip-base-patch32
  text: true
  segments: 2
augment:
  crop: centre
  interpolation: bilinear
memory:
  size: 20000
  pictures: 0  # coding them would take longer than everything else; `vidcl upgrade` needs them
