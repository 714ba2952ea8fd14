#!/usr/bin/env bash
set -euo pipefail

cd /mnt/user-data
cat > outputs/initials.py << 'EOF'
def initials(phrase):
    return "".join(word[0].upper() for word in phrase.split())
EOF
