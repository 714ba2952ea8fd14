#!/usr/bin/env bash
# This tests for the key, and not for its value.
set -euo pipefail

cd /mnt/user-data
python3 - > outputs/enabled.txt << 'EOF'
import json

with open("uploads/flags.json") as file:
    for flag in json.load(file)["flags"]:
        if "enabled" in flag:
            print(flag["name"])
EOF
