# Colorectal glands, CRAG, for a GPU:
#   wsiseg train configs/crag.yaml --out runs/crag
#   wsiseg evaluate crag data/CRAG --model runs/crag --out scores/crag
data:
  kind: crag
  folder: ../data/CRAG  # relative to this file; it holds train/ and valid/
mpp: 1.1
architecture:
  encoder: resnet50.a1_in1k
  decoder_channels: [256, 128, 64, 32]
  boundaries: true
window_px: 768
stride_px: 640
patch_px: 512
batch_size: 16
steps: 10000
checkpoint_every: 500
valid_for: H&E sections of colorectal adenocarcinoma.
terms: Those of the CRAG data.
