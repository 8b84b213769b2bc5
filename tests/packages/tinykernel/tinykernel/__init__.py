import ctypes
import glob
import os

EDITION = 1
native = ctypes.CDLL(glob.glob(os.path.join(glob.escape(os.path.dirname(__file__)), "_native*.so"))[0])
