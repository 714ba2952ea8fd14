#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
sed 's|items // per_page|(items + per_page - 1) // per_page|' uploads/paging.py > outputs/paging_fixed.py
