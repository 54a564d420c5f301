"""Redraws a photo in a few colours: python quantise_photo.py photo.jpg poster.png [16]

Needs Pillow.
"""

import sys

import numpy as np
from PIL import Image, ImageOps

import kmeans_fast as kf

if len(sys.argv) not in (3, 4):
    sys.exit(__doc__)
source, target, *count = sys.argv[1:]
with Image.open(source) as opened:
    photo = np.asarray(ImageOps.exif_transpose(opened).convert("RGB"))

pixels = photo.reshape(-1, 3)  # Bytes are read in place.
model = kf.KMeans(int(count[0]) if count else 16, random_state=0).fit(pixels)
palette = model.cluster_centers_.round().astype(np.uint8)
Image.fromarray(palette[model.labels_].reshape(photo.shape)).save(target)

print(f"{len(pixels):,} pixels, off by {np.sqrt(model.inertia_ / pixels.size):.1f} levels of 255")
for j in np.argsort(-model.cluster_sizes_):
    print(f"#{palette[j].tobytes().hex()} {model.cluster_sizes_[j] / len(pixels):6.1%}")
