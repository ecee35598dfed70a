"""From an image and its descriptors to class scores."""

from ml_collections import ConfigDict

from sceneparse_jax.scorers.cells import CellScorer
from sceneparse_jax.scorers.decoder.scorer import PixelScorer
from sceneparse_jax.scorers.scorer import Scale, Scorer, Scores


def scorer_class(config: ConfigDict) -> type[Scorer]:
    return PixelScorer if config.scorer.kind == "decoder" else CellScorer
