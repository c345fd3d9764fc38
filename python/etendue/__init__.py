"""Fast scientific image analysis on CPU vector units, CUDA and OpenCL."""

from . import _native
from ._devices import *
from ._native import DataError as DataError
from ._native import DeviceError as DeviceError
from ._rht import *

__version__: str = _native.version
