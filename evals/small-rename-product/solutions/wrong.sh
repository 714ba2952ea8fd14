#!/usr/bin/env bash
# This replaces only the first name in each line.
set -euo pipefail

cd /mnt/user-data
sed 's/Notely/Jotbox/' uploads/guide.md > outputs/guide-new.md
