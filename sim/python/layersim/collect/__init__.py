"""Measures the GPU of this machine for `sim calibrate`. Run it as `python -m layersim.collect`."""

from layersim.collect._device import describe_gpu
from layersim.collect._networks import measure_network
from layersim.collect._operators import measure_operators

__all__ = ["describe_gpu", "measure_network", "measure_operators"]
