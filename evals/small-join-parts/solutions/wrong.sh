#!/usr/bin/env bash
# This leaves out the last file.
set -euo pipefail

cd /mnt/user-data
cat uploads/parts/part[12].txt > outputs/manual.txt
