#!/usr/bin/env bash
# Runs every built-in skill's scripts on the samples. Run it inside the sandbox; one result of each kind goes to outputs.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")"
# The first import builds the font caches, and matplotlib says so if that is slow.
python3 -c 'import chital_style'
exec python3 -B -m unittest discover --verbose --pattern 'check_*.py'
