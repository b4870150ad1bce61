#!/usr/bin/env bash
# Installs what is missing, builds, fetches a trained ResNet-50, and classifies a cat.
# Arguments go to infer, as in: samples/quickstart.sh --precision fp16
set -euo pipefail
cd "$(dirname "$0")/.."
source samples/setup.sh

install_packages "${build_packages[@]}"
cmake -B build # Says so if it finds no CUDA toolkit, and then builds for the CPU.
cmake --build build --target infer --parallel "$(nproc)"

if [[ ! -f models/resnet50.onnx ]]; then
    install_requirements models/requirements.txt
    .venv/bin/python models/fetch_resnet50.py
fi

echo
echo "\$ build/infer models/resnet50.onnx samples/cat.jpg $*"
build/infer models/resnet50.onnx samples/cat.jpg "$@"
