# The bundled refiner for nuclei:  wsiseg train configs/nuclei-refiner.yaml --out runs/refiner
method: nuclei
folder: ../../shared/data/glas  # relative to this file
# The training images without their annotations. The method makes its own masks.
pattern: train_*[0-9].*
mpp: 0.62005
