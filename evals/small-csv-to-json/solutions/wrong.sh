#!/usr/bin/env bash
# This writes arrays in place of objects.
set -euo pipefail

cd /mnt/user-data
python3 - > outputs/herbs.json << 'EOF'
import csv
import json

with open("uploads/herbs.csv") as file:
    print(json.dumps(list(csv.reader(file))))
EOF
