"""NumPy's functions on values, under NumPy's names. Import it as `snp`."""

from semprog.numpy import _operators as _operators
from semprog.numpy import fft as fft
from semprog.numpy import linalg as linalg
from semprog.numpy import special as special
from semprog.numpy.contraction import *
from semprog.numpy.convolution import *
from semprog.numpy.creation import *
from semprog.numpy.elementwise import *
from semprog.numpy.indexing import *
from semprog.numpy.reduction import *
from semprog.numpy.shape import *
from semprog.numpy.sorting import *
