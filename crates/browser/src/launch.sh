# Runs Chromium, whose command is $0, with the DevTools protocol on this script's standard input and output.
# shellcheck shell=bash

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
exec "$0" --user-data-dir="$HOME/profile" "$@" 3<&0 4>&1 < /dev/null >&2
