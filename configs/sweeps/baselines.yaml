# The published baselines beside vidcl's recipes, all on a frozen X-CLIP (docs/baselines.md).
# X-CLIP was trained on Kinetics-400, which shares classes with UCF-101, so say so beside any result.
metrics: [final_accuracy, average_incremental_accuracy]
sweep:
  - &main
    config: ucf101_icarl_im_fast
    seed: [1000, 1993, 2021]
    data.class_order: seed
    memory.unit: clips_per_class
    memory.size: 5
  - {<<: *main, method: pivot, regularizers: none}
  - &closed_form
    config: ucf101_icarl_im_fast
    seed: [1000, 1993, 2021]
    data.class_order: seed
    regularizers: none
    method: [simplecil, ranpac, fecam, zero_shot]
  - {<<: *closed_form, method: frozen, readout: cues, model.text: true, memory.size: 20000}
