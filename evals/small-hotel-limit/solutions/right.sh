#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
grep 'From this month' uploads/memo.txt | grep -oE '[0-9]+' > outputs/limit.txt
