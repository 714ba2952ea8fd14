#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
python3 - > outputs/enabled.txt << 'EOF'
import json

with open("uploads/flags.json") as file:
    for flag in json.load(file)["flags"]:
        if flag["enabled"]:
            print(flag["name"])
EOF
