#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
awk -F, 'NR == FNR { title[$1] = $2; next } { print $0 "," title[$2] }' \
  uploads/books.csv uploads/loans.csv > outputs/titled.csv
