#!/usr/bin/env bash
# This counts the warnings too.
set -euo pipefail

cd /mnt/user-data
grep -cv INFO uploads/worker.log > outputs/errors.txt
