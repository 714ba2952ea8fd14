#!/usr/bin/env bash
# This takes the old limit.
set -euo pipefail

cd /mnt/user-data
grep 'hotel limit' uploads/memo.txt | grep -oE '[0-9]+' > outputs/limit.txt
