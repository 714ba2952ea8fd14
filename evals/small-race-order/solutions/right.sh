#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
head -n 1 uploads/race.csv > outputs/results.csv
tail -n +2 uploads/race.csv | sort -t, -k3,3n >> outputs/results.csv
