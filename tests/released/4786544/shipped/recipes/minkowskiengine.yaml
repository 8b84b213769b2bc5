format: 1
description: Convolutions on sparse tensors
needs_torch: yes

# Without this, setup.py looks for a BLAS with numpy.distutils, which Python 3.12 and later lack.
# It is a global option since setuptools passes build options to the build alone, and not to the metadata step.
config_settings:
  --global-option: --blas=openblas
headers: [cblas.h]
libraries: [openblas]

edits:
  - file: src/coordinate_map_gpu.cuh
    find: m_map = map_type::create(
    replace: auto created = map_type::create(
    when: {cuda: ">=12"}
    why: libstdc++ cannot tell its own __to_address from CUDA's when a unique_ptr becomes a shared_ptr
  - file: src/coordinate_map_gpu.cuh
    find: LOG_DEBUG("Done concurrent_unordered_map creation");
    replace: auto deleter = created.get_deleter(); m_map.reset(created.release(), deleter);
    when: {cuda: ">=12"}
    why: so the pointer is handed over as a plain one
  - &sequence
    file: MinkowskiEngine/MinkowskiCommon.py
    find: from collections import Sequence
    replace: from collections.abc import Sequence
    why: Python 3.10 has Sequence only in collections.abc
  - {<<: *sequence, file: MinkowskiEngine/MinkowskiCoordinateManager.py}
  - {<<: *sequence, file: MinkowskiEngine/MinkowskiTensorField.py}
  - {<<: *sequence, file: MinkowskiEngine/utils/quantization.py}
  - <<: *sequence
    file: MinkowskiEngine/MinkowskiKernelGenerator.py
    find: from collections import Sequence, namedtuple
    replace: from collections import namedtuple; from collections.abc import Sequence
