# Everything that ./dev needs to build, test and lint redraft.
name: redraft
channels:
  - conda-forge
dependencies:
  # Toolchain
  - gcc_linux-64=14
  - gxx_linux-64=14
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  - patchelf
  # Libraries
  - libtorch=2.10.0=cpu_mkl*
  - libboost-devel=1.91
  - tomlplusplus=3.3
  - fmt=12
  - nlohmann_json=3
  - libsqlite
  - sqlitecpp
  - libcurl
  - cpp-httplib=0.43
  - openssl
  - libvips=8
  - libjpeg-turbo
  - libdeflate
  - libhwy
  - libsodium
  - simdutf=8
  - libarchive
  - dlpack=1
  - pcre2
  - libutf8proc
  - inja=3
  - yaml
  - libarrow=24
  - libparquet=24
  - ffmpeg=8=lgpl*
  - openmpi=5
  # libvips' pkg-config file names these
  - glib
  - expat
  - zlib
  # Tests; PyTorch, transformers and peft are the reference in tests/parity
  - catch2=3
  - rapidcheck
  - python=3.12
  - pytest
  - pytorch=2.10.0=cpu_mkl*
  - torchvision
  - transformers=5.17
  - peft=0.18
  - pillow
  - jsonschema
  - scipy
  - scikit-learn
  - statsmodels
  - ftfy  # for the video pipeline in tests/hub
  - timm  # the backbone of the detector in examples/
  - pyarrow
  - datasets>=5  # must read what the generate stage writes
  - tensorboard
  - setuptools<81  # TensorBoard 2.20 imports its pkg_resources
  - pip
  - hatchling
  - wheel
  # The official clients, and a real server, for the tests of the hosted models
  - openai
  - google-genai
  - llama.cpp=8646=cpu*
  - gguf
  # Linters
  - clang-format=22
  - clang-tools=22
  - clang-22  # for the compiler headers that clang-tidy needs
  - ruff
  - mypy
  - pip:
      # For tests/hub. conda-forge's lacks Qwen-Image-Edit Plus, and cannot load a safety checker.
      - diffusers==0.43.0
      - bitsandbytes==0.51.0  # for `quantize` in diffusers/edit
      - krippendorff  # the reference for `redraft agree`
      - playwright  # drives Chromium in the tests of the report
