# The part of ./dev that builds with clang's sanitizers, and fuzzes. ./dev sources it.

# build_sanitized FOLDER SANITIZERS TARGET...
build_sanitized() {
  local folder=$1 target=x86_64-conda-linux-gnu
  local flags="--target=$target --sysroot=$prefix/$target/sysroot --gcc-toolchain=$prefix"
  flags+=" -B$prefix/bin -O1 -gline-tables-only -w -fsanitize=$2 -fno-sanitize-recover=all"
  # A plugin finds the sanitizer's functions in the program that loads it.
  cmake -S "$root" --preset default -B "$folder" --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_{C_COMPILER="$prefix/bin/clang-22",CXX_COMPILER="$prefix/bin/clang++-22"} \
    -DCMAKE_{C,CXX}_FLAGS="$flags" -DCMAKE_{C,CXX}_STANDARD_LIBRARIES=-Wl,-z,undefs \
    -DREDRAFT_PLUGINS="advantages|files|gemini|openai|ops|prompted"
  cmake --build "$folder" --parallel "$(nproc)" --target "${@:3}"
}

build_for_address() {
  build_sanitized "$root/build/address" address,undefined,fuzzer-no-link "$@"
}

build_for_threads() {
  build_sanitized "$root/build/threads" thread "$@"
}

# The quick tests of the command line that need no other plugins than those above.
sanitize_command_line() {
  build_for_address redraft probe_plugin ballast_plugin
  local tests=(
    end_to_end/test_{edit,pack,plugin_files,users_files}.py
    report/test_export.py
  )
  # By default a finding exits with status 1, which many of the tests expect.
  ASAN_OPTIONS=exitcode=70 UBSAN_OPTIONS=exitcode=70 REDRAFT_BUILD=$root/build/address \
    LSAN_OPTIONS="suppressions='$root/tools/leak_sanitizer.supp':print_suppressions=0" \
    python -B -m pytest "${tests[@]/#/$root/tests/}"
}

sanitize() {
  use_environment
  export TSAN_OPTIONS="suppressions='$root/tools/thread_sanitizer.supp'"
  local kind
  for kind in address threads; do
    "build_for_$kind" test_runtime test_manager test_child
    ctest --test-dir "$root/build/$kind" --output-on-failure --tests-regex '^(runtime|manager|child)$'
  done
  sanitize_command_line
}

fuzz() {
  use_environment
  local folder=$root/build/address
  local names=(flat_values messages packages pictures replies safetensors tables templates tokenizer)
  build_for_address "${names[@]/#/fuzz_}"
  cd "$folder"
  python -B "$root/tests/fuzz/seeds.py" corpus
  printf '%s\n' "${names[@]}" | xargs --max-procs "$(nproc)" -I NAME sh -c \
    "bin/fuzz_NAME corpus/NAME -max_total_time=$1 -max_len=8192 -timeout=10 2>NAME.log
     status=\$?; echo NAME: \$(tail -n 1 NAME.log); exit \$status"
}
