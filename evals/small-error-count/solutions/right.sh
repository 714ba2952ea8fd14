#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
grep -c ERROR uploads/worker.log > outputs/errors.txt
