#!/usr/bin/env bash
# This adds a page even when the last one is full.
set -euo pipefail

cd /mnt/user-data
sed 's|items // per_page|(items + per_page) // per_page|' uploads/paging.py > outputs/paging_fixed.py
