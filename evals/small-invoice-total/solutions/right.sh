#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR > 1 { sum += $3 } END { printf "%.2f\n", sum }' uploads/invoices.csv > outputs/billed.txt
