# Liver cancer, PAIP 2019, for a GPU:
#   wsiseg train configs/paip.yaml --out runs/liver
#   wsiseg evaluate paip data/PAIP --model runs/liver --out scores/paip
data:
  kind: paip
  folder: ../data/PAIP  # relative to this file; it holds Training_phase_1_001/ and the rest
  whole_tumour: true
mpp: 2.0
architecture:
  encoder: resnet50.a1_in1k
  decoder_channels: [256, 128, 64, 32]
window_px: 1024
stride_px: 896
patch_px: 512
batch_size: 16
steps: 20000
checkpoint_every: 1000
valid_for: H&E resections of hepatocellular carcinoma.
terms: Those of the PAIP 2019 data.
