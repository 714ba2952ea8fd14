#!/usr/bin/env bash
# This removes only the repeats that are next to each other.
set -euo pipefail

cd /mnt/user-data
uniq uploads/signups.txt > outputs/mailing.txt
