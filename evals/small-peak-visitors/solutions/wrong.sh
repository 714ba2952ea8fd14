#!/usr/bin/env bash
# This compares the numbers as text.
set -euo pipefail

cd /mnt/user-data
tail -n +2 uploads/客流.csv | cut -d, -f2 | sort | tail -n 1 > outputs/峰值.txt
