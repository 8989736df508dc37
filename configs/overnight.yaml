# wsiseg segment slides/ --config configs/overnight.yaml --out results
model: colon
# Only for slides whose own pixel size is missing or implausible. Leave it out unless you know it.
# mpp: 0.25
workers: 6
merge_distance_um: 200
min_lesion_area_um2: 30000
