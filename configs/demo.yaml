# The bundled `demo` model:  wsiseg train configs/demo.yaml --out runs/demo
data:
  kind: drawn
  held_out_patients: [0, 1, 2, 3]
mpp: 2.0
architecture:
  encoder: test_resnet
  decoder_channels: [16]
pretrained: false
window_px: 256
stride_px: 192
patch_px: 128
batch_size: 8
steps: 700
scout_steps: 700
learning_rate: 0.01
guard_windows: 120
# Drawings vary far less than real tissue, so the cuts can be wide and still refuse all of that.
guard_margin: 2.0
valid_for: Slides drawn by `wsiseg demo`. It knows no real tissue.
terms: Apache-2.0
