#!/usr/bin/env bash
# Installs the compilers, linters and Python packages that the tests need; the last in ~/.cache/mip/venv.
set -euo pipefail
cd "$(dirname "$0")/.."
venv="${MIPTEST_CACHE:-$HOME/.cache/mip}/venv"

scripts/install-packages.sh build test
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet -r tests/requirements.txt
