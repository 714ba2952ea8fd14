#!/usr/bin/env bash
# This cuts off the last digit.
set -euo pipefail

cd /mnt/user-data
grep -oE 'DD[0-9]{5}' uploads/留言.txt > outputs/订单号.txt
