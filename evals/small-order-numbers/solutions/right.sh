#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
grep -oE 'DD[0-9]{6}' uploads/留言.txt > outputs/订单号.txt
