# The conda package, for the CPU. `./dev package` builds it with rattler-build.
package:
  name: redraft
  version: 0.1.0

source:
  path: ..

build:
  script:
    - >-
      cmake -B build -G Ninja -Wno-dev $CMAKE_ARGS -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=None
      -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX"
    - cmake --build build --parallel "$CPU_COUNT"
    - cmake --install build

requirements:
  build:
    - gcc_linux-64=14
    - gxx_linux-64=14
    - cmake>=3.25
    - ninja
    - pkg-config
  host: # The libraries of environment.yml. Each adds itself to what the package needs to run.
    - libtorch 2.10.0.* cpu_mkl*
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
    - ffmpeg 8.* lgpl*
    - openmpi=5
    - glib
    - expat
    - zlib
  run:
    - libtorch 2.10.0.* cpu_mkl*

tests:
  - script:
      - redraft --version
      - >-
        redraft run "$PREFIX/share/redraft/configs/maze.toml" --limit 16
        --set stages.sft.steps=4 --set stages.bppo.steps=2

about:
  summary: A runtime for making image models reason
  license: Apache-2.0
  license_file: LICENSE
