# The part of ./dev that deals with CUDA, as docs/gpu.md and tests/README.md describe it.

bundle=$root/.gpu-bundle/bundle.tar.zst
toolkit=$root/.env-cuda
gpu_targets=(redraft parity_driver test_allocator replies_plugin) # For the tests and gpu_rl_step.
gpu_test_parts=(tiny memory python smolvlm qwen2_5_vl qwen3_vl) # See tests/gpu/conftest.py.
gpu_test_seconds=${REDRAFT_TEST_SECONDS:-540}

# cpu, cuda129 or cuda130: the build of LibTorch that suits this machine's driver and GPU.
torch_build() {
  case ${REDRAFT_TORCH_BUILD:-} in
    cpu | cuda129 | cuda130) echo "$REDRAFT_TORCH_BUILD" && return ;;
    '') ;;
    *) echo "dev: REDRAFT_TORCH_BUILD must be cpu, cuda129 or cuda130." >&2 && return 2 ;;
  esac
  local answer driver capability
  answer=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) ||
    answer="0, 0"
  IFS=', ' read -r driver capability <<<"$answer"
  if ((${driver%%.*} >= 580 && ${capability/./} >= 75)); then
    echo cuda130
  elif ((${driver%%.*} >= 525)); then
    echo cuda129
  else
    echo cpu
  fi
}

# environment.yml, as it reads for the build of LibTorch in $1.
environment_for() {
  if [[ $1 == cpu ]]; then
    cat "$root/environment.yml"
    return
  fi
  sed -e "s/=cpu_mkl/=$1_mkl/" \
    -e "/^dependencies:/a\\  - cuda-version=${1:4:2}.${1:6}\n  - cuda-nvcc\n  - cuda-driver-dev\n  - nccl" \
    "$root/environment.yml"
}

# Into .env-cuda. It has none of the gigabytes that LibTorch's CUDA build loads when it runs.
install_toolkit() {
  local packages=(
    "$(environment_for cuda130 | grep --only-matching 'libtorch=.*')"
    cuda-{cudart,crt-tools,nvcc-tools,nvvm-impl,nvvm-tools}=13.0
    cuda-{cccl,crt-dev,cudart,cudart-dev,cudart-static,driver-dev,nvcc-dev,nvvm-dev}_linux-64=13.0
    nccl=2
  )
  if [[ $(cat "$toolkit/packages" 2>/dev/null) != "${packages[*]}" ]]; then
    echo "dev: installing nvcc, NCCL and LibTorch's CUDA build into .env-cuda (760 MB to download)" >&2
    rm -rf "$toolkit" "$root/build/cuda-check" "$root/build/for-pytorch"
    install_packages --prefix "$toolkit" --channel conda-forge --no-deps "${packages[@]}"
    echo "${packages[*]}" >"$toolkit/packages"
  fi
}

# configure_for_cuda FOLDER LIBTORCH [OPTION]... It needs no GPU.
configure_for_cuda() {
  install_toolkit
  cmake -S "$root" --preset default -B "$1" --log-level=ERROR -DREDRAFT_CUDA=ON \
    -DCMAKE_CUDA_COMPILER="$toolkit/bin/nvcc" \
    -DCUDA_cudart_LIBRARY="$toolkit/lib/libcudart.so.13" \
    -DCMAKE_LIBRARY_PATH="$toolkit/lib" -DREDRAFT_NCCL_INCLUDE="$toolkit/include" \
    -DREDRAFT_TORCH_INCLUDE="$2/include" -DREDRAFT_TORCH_CPU="$2/lib/libtorch_cpu.so" \
    -DREDRAFT_TORCH_C10="$2/lib/libc10.so" -DREDRAFT_TORCH_CUDA="$2/lib/libtorch_cuda.so" \
    -DREDRAFT_TORCH_C10_CUDA="$2/lib/libc10_cuda.so" "${@:3}"
}

cuda_check() {
  use_environment
  local folder=$root/build/cuda-check
  configure_for_cuda "$folder" "$toolkit" -DCMAKE_CXX_FLAGS_RELEASE=-O0
  cmake --build "$folder" --parallel "$(nproc)" --target redraft_cuda redraft_nccl bridge_check
  python "$root/tools/tidy.py" "$folder" bridge_check nccl
  clang-tidy --quiet "$root/runtime/memory/cuda/driver.cu" -- -x c++ -std=c++17 \
    --gcc-toolchain="$prefix" --target=x86_64-conda-linux-gnu \
    -I "$root/runtime" -isystem "$toolkit/targets/x86_64-linux/include"
}

gpu_bundle() {
  use_environment
  local models=$root/build/gpu-models
  python -B "$root/tests/gpu/skeletons.py" real "$models"
  mkdir -p "$(dirname "$bundle")"
  python "$root/tools/gpu_bundle.py" "$prefix" "$models" "$bundle"
}

# Into $REDRAFT_BUILD, from the bundle and from the machine's compilers and PyTorch.
build_minimal() {
  local libraries=$REDRAFT_BUILD/bundle torch driver
  if ! torch=$(python3 -c 'import torch; print(torch.__path__[0])'); then
    echo "dev: the build from the bundle takes LibTorch from python3's PyTorch, and it has none." >&2
    exit 1
  fi
  if [[ $(cat "$libraries/checksum" 2>/dev/null) != "$(cksum <"$bundle")" ]]; then
    rm -rf "$REDRAFT_BUILD"
    mkdir -p "$libraries"
    cmake -E chdir "$libraries" cmake -E tar xf "$bundle"
    cksum <"$bundle" >"$libraries/checksum"
  fi
  # A toolkit may lack its stub of the driver, and the driver itself does as well.
  driver=$(LD_DEBUG=libs python3 -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>&1 |
    sed -n 's/.*calling init: \(.*libcuda\.so.*\)/\1/p') || true
  # The bundle's libraries need its libstdc++, which is newer than the compiler's own.
  CXXFLAGS=${CXXFLAGS:--O2} LDFLAGS="-L$libraries/lib -Wl,-rpath,$libraries/lib" \
    PATH=$PATH:/usr/local/cuda/bin \
    cmake -S "$root" -B "$REDRAFT_BUILD" -G Ninja -Wno-dev --log-level=WARNING \
    -DREDRAFT_MINIMAL=ON -DREDRAFT_CUDA=ON -DCMAKE_PREFIX_PATH="$libraries;$torch" \
    -DCMAKE_MAKE_PROGRAM="$libraries/bin/ninja" -DPython_EXECUTABLE="$(command -v python3)" \
    ${driver:+"-DCUDA_cuda_driver_LIBRARY=$driver"}
  cmake --build "$REDRAFT_BUILD" --parallel "$(nproc)" --target "$@"
  export PYTHONPATH=$libraries/python REDRAFT_TEST_MODELS=$libraries/models
}

is_offline() {
  [[ -f $bundle && ! -d $prefix ]]
}

# Builds the targets, and sets REDRAFT_BUILD and what `python3` finds.
build_for_gpu() {
  if is_offline; then
    export REDRAFT_BUILD=$root/build/minimal
    build_minimal "$@"
  else
    export REDRAFT_BUILD=$root/build REDRAFT_TEST_MODELS=$root/build/gpu-models
    build "$@"
    python -B "$root/tests/gpu/skeletons.py" real "$REDRAFT_TEST_MODELS"
  fi
}

gpu_pytest() {
  PARITY_DRIVER=$REDRAFT_BUILD/bin/parity_driver PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    python3 -B -u -m pytest --verbosity=1 --durations=5 --tb=short -rfEs tests/gpu \
    --seconds=$((gpu_test_seconds - SECONDS)) "$@"
}

gpu_test() {
  local parts=("${gpu_test_parts[@]}") part failed=() empty=()
  if [[ ${1:--} != -* ]]; then
    if [[ " build ${parts[*]} " != *" $1 "* ]]; then
      echo "dev: gpu-test has no part '$1'. Choose from: build ${parts[*]}" >&2
      exit 2
    fi
    parts=("$1")
    shift
  fi
  export REDRAFT_TEST_DEVICE=${REDRAFT_TEST_DEVICE:-cuda:0}
  if [[ $REDRAFT_TEST_DEVICE != cpu ]] && ! nvidia-smi --list-gpus 2>/dev/null | grep -q ^GPU; then
    echo "dev: this machine has no GPU that nvidia-smi can see, so nothing was tested." >&2
    exit 1
  fi
  build_for_gpu "${gpu_targets[@]}"
  [[ ${parts[0]} != build ]] || return 0
  cd "$root"
  for part in "${parts[@]}"; do
    ((${#parts[@]} == 1)) || SECONDS=0 # A single part's time includes the build.
    echo "dev: gpu-test $part" >&2
    if [[ $part == tiny ]]; then
      timeout --foreground --verbose $((gpu_test_seconds / 4)) "$REDRAFT_BUILD/bin/test_allocator" ||
        failed+=(allocator)
    fi
    # Pytest's status is 5 when its options have left no test.
    gpu_pytest --part="$part" "$@" || if (($? == 5)); then empty+=("$part"); else failed+=("$part"); fi
  done
  ((${#failed[@]} == 0)) || echo "dev: these failed: ${failed[*]}" >&2
  ((${#failed[@]} == 0 && ${#empty[@]} < ${#parts[@]}))
}
