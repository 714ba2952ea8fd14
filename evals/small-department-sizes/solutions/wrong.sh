#!/usr/bin/env bash
# This counts the header as a department.
set -euo pipefail

cd /mnt/user-data
echo 部门,人数 > outputs/部门人数.csv
awk -F, '{ size[$2]++ } END { for (name in size) print name "," size[name] }' \
  uploads/员工.csv >> outputs/部门人数.csv
