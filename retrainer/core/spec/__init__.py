"""The spec: the YAML file that describes one model's retraining."""

from retrainer.core.spec.loading import load_spec
from retrainer.core.spec.schema import Spec

__all__ = ["Spec", "load_spec"]
