#!/usr/bin/env bash
# Installs what the build needs, builds mip into build/, and runs its demo.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh build
cmake -S . -B build --log-level=WARNING >/dev/null
cmake --build build --parallel "$(nproc)" >/dev/null
exec build/mip demo "$@"
