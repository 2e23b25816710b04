"""Every use of a private API of Faust or aiokafka. Both are pinned to exact versions.

This file imports nothing, so that using one override does not load Faust or Numba for another.
"""
