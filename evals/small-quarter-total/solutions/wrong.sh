#!/usr/bin/env bash
# This reads only the first month.
set -euo pipefail

cd /mnt/user-data
awk -F, 'FNR > 1 { sum += $2 } END { print sum }' uploads/销量/一月.csv > outputs/合计.txt
