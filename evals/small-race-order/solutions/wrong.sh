#!/usr/bin/env bash
# This sorts the times as text.
set -euo pipefail

cd /mnt/user-data
head -n 1 uploads/race.csv > outputs/results.csv
tail -n +2 uploads/race.csv | sort -t, -k3,3 >> outputs/results.csv
