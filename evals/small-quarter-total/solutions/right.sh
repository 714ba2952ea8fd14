#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
awk -F, 'FNR > 1 { sum += $2 } END { print sum }' uploads/销量/*.csv > outputs/合计.txt
