#!/usr/bin/env bash
# This swaps two columns.
set -euo pipefail

cd /mnt/user-data
python3 - > outputs/courses.csv << 'EOF'
import json

print("课程,学分,教室")
with open("uploads/courses.json", "rb") as file:
    for course in json.load(file):
        print(course["课程"], course["教室"], course["学分"], sep=",")
EOF
