#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
python3 - > outputs/herbs.json << 'EOF'
import csv
import json

with open("uploads/herbs.csv") as file:
    print(json.dumps(list(csv.DictReader(file))))
EOF
