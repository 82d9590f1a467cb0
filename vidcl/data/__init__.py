"""From files to batches: sources, decoding, the clip store, sampling, augmentation, loading."""
