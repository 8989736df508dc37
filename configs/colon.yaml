# The bundled `colon` model:  wsiseg train configs/colon.yaml --out runs/colon
data:
  kind: glas
  folder: ../../shared/data/glas  # relative to this file
  # The five patients with the fewest images: 6 of 85 images.
  held_out_patients: [8, 13, 14, 15, 16]
mpp: 1.55
architecture:
  encoder: resnet18.tv_in1k
  decoder_channels: [128, 64, 32]
  members: [skm, scse]
  boundaries: true
patch_px: 256
batch_size: 6
steps: 4500
scout_steps: 5000
checkpoint_every: 250
learning_rate: 0.001
valid_for: >-
  H&E sections of human colon: normal mucosa, adenoma and adenocarcinoma, scanned at 20x or finer.
terms: >-
  Research only, no commercial use: the terms of GlaS (Sirinukunwattana et al. 2015, 2017) carry
  over to these weights.
notes:
  - >-
    Most of GlaS's test patients also appear in its training set, so scores on the test images
    flatter a model. The held-out patients here were not trained on, but chose the checkpoints.
  - All training images come from one hospital and one scanner, and each holds a single grade.
