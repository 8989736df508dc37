# Colon glands, GlaS, for a GPU. configs/colon.yaml is the one for a CPU.
#   wsiseg train configs/glas.yaml --out runs/glas
#   wsiseg evaluate glas data/GlaS --model runs/glas --out scores/glas
data:
  kind: glas
  folder: ../data/GlaS  # relative to this file; it holds Grade.csv
  held_out_patients: [5, 6, 8, 13, 14, 15, 16]
mpp: 0.93
architecture:
  encoder: resnet50.a1_in1k
  decoder_channels: [256, 128, 64, 32]
  boundaries: true
window_px: 768
stride_px: 640
patch_px: 384
batch_size: 16
steps: 8000
checkpoint_every: 500
valid_for: H&E sections of human colon.
terms: Research only, as GlaS is.
