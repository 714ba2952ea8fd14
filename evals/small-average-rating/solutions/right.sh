#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR > 1 { sum += $2 } END { printf "%.2f\n", sum / (NR - 1) }' uploads/reviews.csv > outputs/rating.txt
