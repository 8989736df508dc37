# The bundled `cells` model:  wsiseg train configs/cells.yaml --out runs/cells
# `python -m benchmarks.public_data` fetches its data.
method: cells
types: [other, inflammatory, epithelial, spindle]
tumour_types: [epithelial]
data:
  - name: CoNSeP (Graham et al. 2019)
    folder: $WSISEG_LARGE_DATA/CoNSeP
    mpp: 0.25
    weight: 6
    held_out: [train_5, train_14, train_23]
    test: [test_*]

  # The seven images of $WSISEG_DATA/monuseg are the test, and no part of this.
  - name: MoNuSeg (Kumar et al. 2017, 2020)
    folder: $WSISEG_DATA/monuseg-more
    mpp: 0.25
    weight: 3
    held_out: [TCGA-50-5931-*]

  - name: TNBC (Naylor et al. 2019)
    folder: $WSISEG_LARGE_DATA/TNBC_NucleiSegmentation
    mpp: 0.25
    weight: 1
    held_out: ["08_*"]
    test: ["09_*", "10_*", "11_*"]
steps: 9000
checkpoint_every: 1000
self_training:
  name: colon of the Pathology Atlas (Balcı et al.)
  folder: $WSISEG_LARGE_DATA/atlas
  weight: 2
  steps: 5000
  files:
    BS29/HE.dzi:
    acute-appendicitis/HE.dzi: 0.5
    colon-submucosal-lipoma/HE.dzi: 0.25
    crohn-colonoscopic-biopsy/HE1.dzi:
    venous-invasion/HE.dzi: 0.5
valid_for: >-
  H&E sections scanned at 20x or finer. Its types were learned on colon alone.
terms: >-
  Research only, no commercial use: the terms of MoNuSeg (CC BY-NC-SA 4.0) carry over to these
  weights. TERMS.txt credits every source.
notes:
  - Epithelial nuclei may be benign or malignant. Spindle nuclei are of fibroblasts, muscle and vessels.
