#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
sort -u uploads/signups.txt > outputs/mailing.txt
