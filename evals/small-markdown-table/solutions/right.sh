#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
sed 's/,/ | /g; s/.*/| & |/; 1a |---|---|---|' uploads/rooms.csv > outputs/rooms.md
