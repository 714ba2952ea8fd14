#!/usr/bin/env bash
# This computes simple interest.
set -euo pipefail

cd /mnt/user-data
python3 -c 'print(round(20000 * (1 + 0.03 * 6), 2))' > outputs/amount.txt
