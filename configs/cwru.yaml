# Invasive breast cancer, UHCMC&CWRU, for a GPU:
#   wsiseg train configs/cwru.yaml --out runs/cwru
#   wsiseg evaluate cwru data/CWRU --model runs/cwru --mpp X --out scores/cwru
data:
  kind: cwru
  folder: ../data/CWRU  # relative to this file; it holds CWRU_imgs_idx8/ and CWRU_masks/
  # The download states no pixel size. Give it here, and the same figure to `evaluate`.
  mpp:
mpp: 4.0
architecture:
  encoder: resnet50.a1_in1k
  decoder_channels: [256, 128, 64, 32]
window_px: 1024
stride_px: 896
patch_px: 512
batch_size: 16
steps: 15000
checkpoint_every: 1000
valid_for: H&E sections of invasive breast cancer.
terms: Those of the UHCMC&CWRU data.
