#!/usr/bin/env bash
# This counts the first day too.
set -euo pipefail

cd /mnt/user-data
python3 -c 'from datetime import date; print((date(2024, 10, 9) - date(2023, 2, 14)).days + 1)' > outputs/days.txt
