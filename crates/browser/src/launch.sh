# Starts the first Chromium that is installed, with the DevTools protocol on this script's standard input and output.
# Its arguments are the names to look for, in one word, and then Chromium's own.
# shellcheck shell=bash

for name in $1; do program=$(type -P "$name") && break; done
[ -n "$program" ] || { echo "Chromium is not installed" >&2; exit 127; }
shift

# A PDF is downloaded, since its viewer has no text to read. The rest would contact other hosts, or store passwords.
mkdir -p "$HOME/profile/Default"
cat > "$HOME/profile/Default/Preferences" << 'END'
{
  "plugins": {"always_open_pdf_externally": true},
  "net": {"network_prediction_options": 2},
  "safebrowsing": {"enabled": false},
  "alternate_error_pages": {"enabled": false},
  "translate": {"enabled": false},
  "credentials_enable_service": false
}
END
exec "$program" --user-data-dir="$HOME/profile" "$@" 3<&0 4>&1 < /dev/null >&2
