"""Layers for PyTorch. The models themselves take tensors without this import."""

from hyperdp.torch.crf import CRF
from hyperdp.torch.hsmm import HSMM
from hyperdp.torch.semi_crf import SemiCRF

__all__ = ["CRF", "HSMM", "SemiCRF"]
