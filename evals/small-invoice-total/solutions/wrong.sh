#!/usr/bin/env bash
# This drops the cents of each invoice.
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR > 1 { sum += int($3) } END { printf "%.2f\n", sum }' uploads/invoices.csv > outputs/billed.txt
