#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
sed 's/Notely/Jotbox/g' uploads/guide.md > outputs/guide-new.md
