"""From an image to regions: superpixels, regions that follow class scores, and what can be measured of them."""

from sceneparse_jax.regions.cutting import cut
from sceneparse_jax.regions.detail import condense, detailed_regions
from sceneparse_jax.regions.geometry import Geometry, class_counts, describe, region_areas, region_means
from sceneparse_jax.regions.resize import enlarge, resize_nearest, shrink, shrunk_shape, without_pixels
from sceneparse_jax.regions.segment import METHODS, superpixels
from sceneparse_jax.regions.sharpening import Sharpening, sharpen
