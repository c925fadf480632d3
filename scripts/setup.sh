# Set-up shared by scripts/quickstart, scripts/check and bench/run. Source it from the root of the
# checkout. Each step does only what is still missing.

BUILD_PACKAGES=(
  ca-certificates cmake ninja-build patchelf python3-dev python3-venv
  clang-22 lld-22 liblld-22-dev llvm-22-dev llvm-22-tools libmlir-22-dev mlir-22-tools
  libspirv-cross-c-shared-dev spirv-tools
  libcli11-dev libdlpack-dev libgtest-dev libzstd-dev nlohmann-json3-dev zlib1g-dev
  libvulkan-dev libvulkan-volk-dev opencl-c-headers
)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# install_system_packages [PACKAGE...]: what the build needs, and the named packages.
install_system_packages() {
  command -v apt-get >/dev/null ||
    die "this script needs Debian's apt-get; elsewhere, install MLIR 22 and build with CMake"
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  for package in "${BUILD_PACKAGES[@]}" "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing system packages: ${missing[*]}"
  # An unrelated source that is down fails the update, and need not stop the installation.
  "${apt[@]}" update >&2 || say "Not every package list could be updated"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
    die "apt-get failed; on Debian 12, LLVM 22 comes from the bookworm-security suite"
}

# install_python_packages [EXTRA,...]: llmc in .venv, with the named extras of pyproject.toml.
install_python_packages() {
  local extras="[build${1:+,$1}]" stamp=.venv/installed${1:+-$1} wanted
  wanted="$PWD $(cksum <pyproject.toml)"
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  if [[ ! -x .venv/bin/pip ]]; then
    say "Creating the virtual environment .venv"
    "${PYTHON:-/usr/bin/python3}" -m venv .venv
  fi
  say "Installing llm-dialect$extras and its Python dependencies into .venv"
  .venv/bin/python -m pip install --no-compile --progress-bar off --editable ".$extras" >&2
  # Only what llmc loads at each start gets bytecode, even where Python is told to write none.
  PYTHONDONTWRITEBYTECODE= .venv/bin/python -c 'import llm_dialect.cli, llm_dialect.tokenizer, tqdm'
  echo "$wanted" >"$stamp"
}

# install_conda_packages NAME PACKAGE...: the packages, from conda-forge, in .cache/NAME.
install_conda_packages() {
  local prefix=$PWD/.cache/$1 packages=("${@:2}") conda
  [[ -f $prefix/installed && $(<"$prefix/installed") == "${packages[*]}" ]] && return
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "the Vulkan tests need ${packages[*]} from conda-forge; install micromamba, mamba or conda"
  say "Installing ${packages[*]} into .cache/$1"
  rm -rf "$prefix"
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}" >&2
  echo "${packages[*]}" >"$prefix/installed"
}

# The compiler links to this one, so it is kept apart from other packages' zlib and zstd.
install_spirv_tools() { install_conda_packages spirv-tools 'spirv-tools>=2025'; }

# A Vulkan device that runs on the CPU, validation layers and SPIRV-Tools. Debian's are too old for
# cooperative matrices.
install_vulkan_for_tests() {
  install_conda_packages vulkan mesa-lavapipe=26 vulkan-validation-layers=1.4
  install_spirv_tools
}

# NVIDIA's assembler, from its wheel unless the CUDA Toolkit is on the PATH. Needs .venv.
install_ptxas() {
  command -v ptxas >/dev/null && return
  local prefix=$PWD/.cache/ptxas
  if [[ ! -x $prefix/nvidia/cu13/bin/ptxas ]]; then
    say "Installing ptxas into .cache/ptxas"
    .venv/bin/python -m pip install --progress-bar off --upgrade --target "$prefix" \
      --no-deps 'nvidia-cuda-nvcc>=13.0,<13.1' >&2
  fi
  PATH+=:$prefix/nvidia/cu13/bin
}

# build [TARGET...]
build() {
  if [[ ! -f build/build.ninja ]]; then
    say "Configuring in build/"
    cmake -G Ninja -B build -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 >&2
  fi
  local validator=$PWD/.cache/spirv-tools/lib/cmake/SPIRV-Tools
  if [[ -d $validator ]] && ! grep -qF "=$validator" build/CMakeCache.txt; then
    cmake -B build "-DSPIRV-Tools_DIR=$validator" >&2
  fi
  say "Building"
  ninja -C build "$@" >&2
}
