#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR == 1 || $2 < $3' uploads/stock.csv > outputs/reorder.csv
