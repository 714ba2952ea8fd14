#!/usr/bin/env bash
# This also keeps an item that is exactly at its minimum.
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR == 1 || $2 <= $3' uploads/stock.csv > outputs/reorder.csv
