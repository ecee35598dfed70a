"""What a model is, and how each kind is trained."""

from sceneparse_jax.models.crf_model import CrfModel
from sceneparse_jax.models.model import Model
from sceneparse_jax.models.network_model import NetworkModel

KINDS: dict[str, type[Model]] = {"network": NetworkModel, "beam": CrfModel}  # by the setting `model`
