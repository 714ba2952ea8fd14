#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
grep 报名截止 uploads/通知.txt | awk '{ printf "%d-%02d-%02d\n", $2, $4, $6 }' > outputs/deadline.txt
