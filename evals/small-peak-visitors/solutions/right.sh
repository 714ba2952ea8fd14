#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
tail -n +2 uploads/客流.csv | cut -d, -f2 | sort -n | tail -n 1 > outputs/峰值.txt
