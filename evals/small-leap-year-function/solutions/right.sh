#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
cat > outputs/leap.py << 'EOF'
def is_leap(year):
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
EOF
