#!/usr/bin/env bash
# This skips the first number.
set -euo pipefail

cd /mnt/user-data
cat > outputs/add.py << 'EOF'
import sys

print(sum(int(argument) for argument in sys.argv[2:]))
EOF
