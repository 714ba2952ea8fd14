#!/usr/bin/env bash
# This leaves the letters in their own case.
set -euo pipefail

cd /mnt/user-data
cat > outputs/initials.py << 'EOF'
def initials(phrase):
    return "".join(word[0] for word in phrase.split())
EOF
