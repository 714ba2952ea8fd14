#!/usr/bin/env bash
# This takes the date of the event.
set -euo pipefail

cd /mnt/user-data
grep 定于 uploads/通知.txt | awk '{ printf "%d-%02d-%02d\n", $2, $4, $6 }' > outputs/deadline.txt
