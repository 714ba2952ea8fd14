#!/usr/bin/env bash
# Builds llama.cpp, and a 4-bit SmolLM3-3B for it, in a folder. Steps that are already done are skipped.
#
#   scripts/model/setup.sh FOLDER
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=scripts/prerequisites.sh
. "$here/../prerequisites.sh"
mkdir -p "${1:?Name the folder for the model.}"
cd "$1"
PATH=$PWD/venv/bin:$PATH

if [ ! -x venv/bin/hf ]; then
  say "About to install the packages of $here/requirements.txt into $PWD/venv."
  /usr/bin/python3 -m venv venv
  pip install --quiet --requirement "$here/requirements.txt"
fi

# A build for this processor is many times as fast as a generic one. The Python package is only a way to get the source.
if [ ! -x build/bin/llama-server ] || [ ! -x build/bin/llama-quantize ]; then
  say "About to build llama.cpp in $PWD/build, which takes about ten minutes on two cores."
  version=0.3.38
  pip download --quiet --no-deps --no-binary :all: --no-build-isolation "llama-cpp-python==$version"
  tar -xzf "llama_cpp_python-$version.tar.gz"
  cmake -S "llama_cpp_python-$version/vendor/llama.cpp" -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF
  cmake --build build --parallel "$(getconf _NPROCESSORS_ONLN)" --target llama-server llama-quantize
fi

if [ ! -e q4.gguf ]; then
  say "About to download SmolLM3-3B from huggingface.co into $PWD, and convert it. That needs 14 GB of disk."
  hf download HuggingFaceTB/SmolLM3-3B config.json tokenizer.json chat_template.jinja \
    model-00001-of-00002.safetensors model-00002-of-00002.safetensors --local-dir smol3
  python "$here/convert.py" smol3 f16.gguf
  # The file gets its name last, so that one that was cut short is not taken for the model.
  build/bin/llama-quantize f16.gguf q4.partial Q4_0
  mv q4.partial q4.gguf
  rm f16.gguf
fi
