#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
cat uploads/parts/*.txt > outputs/manual.txt
