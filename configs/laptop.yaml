# Your own slides and annotations, on a CPU:  wsiseg train configs/laptop.yaml --out runs/mine
data:
  kind: folder
  # Relative to this file. Slides beside QuPath GeoJSON, ASAP XML or Aperio XML of the same name,
  # or images/ beside masks/.
  folder: ../data/mine
  classes: [background, tumour]
  # What other names in the annotations stand for: a class, or ignore.
  class_names:
    Stroma: background
    Necrosis: background
mpp: 2.0
architecture:
  encoder: resnet18.tv_in1k
  decoder_channels: [128, 64, 32]
batch_size: 6
steps: 1000
valid_for: Say here which tissue, stain and scanner the slides are of.
