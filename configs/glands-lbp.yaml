# The bundled `lbp` gland classifier:  wsiseg train configs/glands-lbp.yaml --out runs/lbp
method: glands
data:
  kind: glas
  folder: ../../shared/data/glas  # relative to this file
  held_out_patients: [5, 6, 8, 13, 14, 15, 16]
features: [lbp]
classifier: tree
valid_for: H&E sections of human colon, normal or with adenoma or adenocarcinoma.
terms: >-
  Research only, no commercial use: the terms of GlaS (Sirinukunwattana et al. 2015, 2017) carry
  over to this classifier.
