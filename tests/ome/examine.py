"""examine.py STORE VERSION KIND: validates an OME-Zarr store, and prints it as a pickle."""

import pickle
import sys
import warnings
from types import SimpleNamespace

import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models import v04, v05

warnings.simplefilter("error")
store, version, kind = sys.argv[1:]
group, models = zarr.open_group(store, mode="r"), {"0.4": v04, "0.5": v05}[version]
valid = getattr(models, kind).from_zarr(group)
names = valid.labels.ome_attributes.labels if kind == "Image" and valid.labels else []
for name in names:
    models.ImageLabel.from_zarr(group[f"labels/{name}"])
nodes = [
    SimpleNamespace(data=[level.compute() for level in node.data], metadata=node.metadata)
    for node in Reader(parse_url(store))()
    if node.data
]
pickle.dump(SimpleNamespace(nodes=nodes, label_names=names), sys.stdout.buffer)
