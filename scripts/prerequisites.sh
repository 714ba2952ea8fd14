# shellcheck shell=bash
# Installs what is missing, and says so first. Sourced by the other scripts, from the project's root.
# It has to work with macOS's bash 3.2 and BSD tools. Callers test the functions' results, so none relies on `set -e`.

say() { printf '%s\n' "$*" >&2; }

have() { command -v "$1" > /dev/null; }

is_macos() { [ "$(uname -s)" = Darwin ]; }

# Cargo's folder, without links. It also holds the tools that these scripts fetch.
built=$(mkdir -p "${CARGO_TARGET_DIR:-target}" && cd "${CARGO_TARGET_DIR:-target}" && pwd -P)

# A sandbox sees the system's programs, and none in a home folder.
system_path=/usr/local/bin:/usr/bin:/bin

system_has() { PATH=$system_path have "$1"; }

has_python_module() {
  /usr/bin/python3 -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))" 2> /dev/null
}

# Whether the first path exists. The arguments are what a pattern matched, or the pattern itself.
exists() { [ -e "$1" ]; }

# Whether a need is met. Needs go by the names of Debian's packages.
is_installed() {
  case $1 in
    bubblewrap) have bwrap ;;
    # On macOS, `cc` is there even without a compiler.
    build-essential) if is_macos; then xcode-select -p &> /dev/null; else have cc && have c++; fi ;;
    ca-certificates) is_macos || [ -e /etc/ssl/certs/ca-certificates.crt ] || [ -e /etc/pki/tls/certs/ca-bundle.crt ] ;;
    chromium) system_has chromium || exists /usr/lib*/chromium-browser/chromium-browser ;;
    debootstrap) PATH=$PATH:/usr/sbin have debootstrap ;;
    docker.io) PATH=$PATH:/usr/sbin have dockerd && have docker ;;
    dosfstools) [ -x /usr/sbin/mkfs.vfat ] ;;
    fontconfig) system_has fc-list ;;
    fonts-crosextra-carlito) [ -n "$(find /usr/share/fonts -name 'Carlito*' 2> /dev/null)" ] ;;
    fonts-liberation) [ -n "$(find /usr/share/fonts -name 'LiberationSans*' 2> /dev/null)" ] ;;
    fonts-noto-cjk) [ -n "$(find /usr/share/fonts -name 'NotoSans*CJK*' 2> /dev/null)" ] ;;
    libarchive-tools) system_has bsdtar ;;
    libreoffice-calc) exists /usr/lib*/libreoffice/program/libsclo.so ;;
    libreoffice-impress) exists /usr/lib*/libreoffice/program/simpress ;;
    libreoffice-math) exists /usr/lib*/libreoffice/program/libsmlo.so ;;
    libreoffice-writer) exists /usr/lib*/libreoffice/program/libswlo.so ;;
    libtiff-tools) system_has tiff2pdf ;;
    npm) system_has npm ;;
    poppler-data) [ -d /usr/share/poppler/cMap ] ;;
    poppler-utils) system_has pdftotext ;;
    procps) have ps ;;
    python3) [ -x /usr/bin/python3 ] ;;
    python3-matplotlib | python3-pip) has_python_module "${1#python3-}" ;;
    python3-venv) has_python_module ensurepip ;;
    tesseract-ocr) system_has tesseract ;;
    tesseract-ocr-chi-sim) PATH=$system_path tesseract --list-langs 2>&1 | grep -x chi_sim > /dev/null ;;
    *) have "$1" ;;
  esac
}

missing() {
  local need
  for need in "$@"; do is_installed "$need" || printf '%s ' "$need"; done
}

# Prints what the package manager $1 calls the need $2.
package_name() {
  case $1:$2 in
    dnf:build-essential) echo gcc-c++ ;;
    dnf:fonts-crosextra-carlito) echo google-carlito-fonts ;;
    dnf:fonts-liberation) echo liberation-fonts ;;
    dnf:libarchive-tools) echo bsdtar ;;
    dnf:fonts-noto-cjk) echo google-noto-sans-cjk-fonts ;;
    dnf:python3-venv) echo python3 ;;
    dnf:shellcheck) echo ShellCheck ;;
    dnf:tesseract-ocr) echo tesseract ;;
    dnf:tesseract-ocr-chi-sim) echo tesseract-langpack-chi_sim ;;
    dnf:procps | pacman:procps) echo procps-ng ;;
    pacman:build-essential) echo gcc ;;
    pacman:fonts-crosextra-carlito) echo ttf-carlito ;;
    pacman:fonts-liberation) echo ttf-liberation ;;
    pacman:libarchive-tools) echo libarchive ;;
    pacman:fonts-noto-cjk) echo noto-fonts-cjk ;;
    pacman:libreoffice-*) echo libreoffice-fresh ;;
    pacman:libtiff-tools) echo libtiff ;;
    pacman:poppler-utils | brew:poppler-*) echo poppler ;;
    pacman:python3-venv) echo python ;;
    pacman:python3*) echo "python${2#python3}" ;;
    pacman:tesseract-ocr) echo tesseract tesseract-data-eng ;;
    pacman:tesseract-ocr-chi-sim) echo tesseract-data-chi_sim ;;
    *) echo "$2" ;;
  esac
}

# Prints the command with which the package manager $1 installs the other arguments.
install_command() {
  local need
  case $1 in
    # On a new machine, the automatic updates often hold the lock.
    apt-get) printf 'apt-get install -y -q --no-install-recommends --no-remove -o DPkg::Lock::Timeout=600' ;;
    dnf) printf 'dnf install -y' ;;
    pacman) printf 'pacman -S --needed --noconfirm' ;;
    brew) printf 'brew install' ;;
  esac
  for need in "${@:2}"; do printf ' %s' "$(package_name "$1" "$need")"; done
}

package_manager() {
  local manager managers='apt-get dnf pacman'
  if is_macos; then managers=brew; fi
  for manager in $managers; do
    if have "$manager"; then echo "$manager" && return 0; fi
  done
  return 1
}

# Asks for the password, if there is a terminal. After a refusal it does not ask again.
can_be_root() {
  [ "$(id -u)" != 0 ] || return 0
  if [ -z "${sudo_refused:-}" ] && have sudo && sudo true; then return 0; fi
  sudo_refused=true
  return 1
}

# Runs a shell command as root, with the user's proxy.
as_root() (
  # sudo drops these variables, and apt reads only those in lower case.
  kept=''
  for name in http_proxy https_proxy no_proxy; do
    upper=$(echo "$name" | tr '[:lower:]' '[:upper:]')
    value=${!name:-${!upper:-}}
    [ -z "$value" ] || { export "$name=$value" && kept=${kept:+$kept,}$name; }
  done
  command="export DEBIAN_FRONTEND=noninteractive; $1"
  if [ "$(id -u)" = 0 ]; then sh -c "$command"; else sudo ${kept:+"--preserve-env=$kept"} sh -c "$command"; fi >&2
)

install_packages() {
  local needs need manager command
  needs=$(missing "$@")
  [ -n "$needs" ] || return 0
  if is_macos && [[ $needs == *build-essential* ]]; then
    say "Apple's command line tools are missing. Finish their installer, which opens now, and run this again."
    xcode-select --install >&2
    return 1
  fi
  if ! manager=$(package_manager); then
    say "Please install: $needs(Debian's names). This script knows apt-get, dnf, pacman and, on macOS, Homebrew."
    return 1
  fi
  # shellcheck disable=SC2086 # It is a list of words.
  command=$(install_command "$manager" $needs)
  if [ "$manager" = brew ]; then
    say "About to run: $command"
    sh -c "$command" >&2
    return
  fi

  say "About to run, as root: $command"
  if ! can_be_root; then
    say "That needs sudo, and a terminal for its password. Run that command as root, or ask an administrator to."
    return 1
  fi
  if [ "$manager" = apt-get ] && [ -z "${lists_are_fresh:-}" ]; then
    # One broken source fails the update, though the others can be used.
    as_root 'apt-get update -qq' && lists_are_fresh=true
  fi
  as_root "$command" && return 0
  if [[ $needs == *' '*' '* ]]; then
    say "Trying them one by one, so that a package that cannot be had does not hold back the others."
    for need in $needs; do is_installed "$need" || as_root "$(install_command "$manager" "$need")" || true; done
  fi
  needs=$(missing "$@")
  [ -z "$needs" ] || { say "Could not install: $needs" && return 1; }
}

# Saves the URL $1 as the file $2. It gives up on a connection that has stalled, which is how a blocked site often looks.
download() {
  curl --fail --silent --show-error --location --proto-redir '=https' --retry 2 --connect-timeout 20 \
    --speed-limit 1000 --speed-time 60 --output "$2" "$1"
}

sha256() { if have sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

# Whether the version $1 is $2 or later.
is_at_least() { [ "$(printf '%s\n' "$1" "$2" | sort -t. -k1,1n -k2,2n -k3,3n | sed -n 1p)" = "$2" ]; }

install_rustup() {
  local url=https://sh.rustup.rs host
  if [ -n "${RUSTUP_UPDATE_ROOT:-}" ]; then
    if is_macos; then host='apple-darwin'; else host='unknown-linux-gnu'; fi
    url=${RUSTUP_UPDATE_ROOT%/}/dist/$(uname -m | sed s/arm64/aarch64/)-$host/rustup-init
  fi
  install_packages curl ca-certificates || return 1
  say "About to install rustup from $url into your home folder."
  download "$url" "$built/rustup-init" && chmod +x "$built/rustup-init" &&
    "$built/rustup-init" -y --no-modify-path --default-toolchain none >&2 && rm "$built/rustup-init"
}

install_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
  found=$(rustc --version 2> /dev/null | cut -d' ' -f2) || true
  if is_at_least "${found:-0}" "$wanted"; then return 0; fi
  export RUSTUP_TOOLCHAIN=$wanted
  if have rustup && rustup run "$wanted" rustc --version &> /dev/null; then return 0; fi

  if have rustup || install_rustup; then
    say "About to install Rust $wanted with rustup. Your default toolchain stays as it is."
    rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt --no-self-update >&2 && return 0
  fi
  say "Rust $wanted could not be installed. Set https_proxy, or RUSTUP_DIST_SERVER and RUSTUP_UPDATE_ROOT for a mirror."
  return 1
}

# Whether there is a Node.js that Vite supports.
has_node() {
  local version
  have npm && version=$(node --version 2> /dev/null) || return 1
  case $version in
    v20.*) is_at_least "${version#v}" 20.19 ;;
    *) is_at_least "${version#v}" 22.12 ;;
  esac
}

# Puts the Node.js that install_node fetched on PATH, unless the user's own will do. Fails if neither does.
find_node() {
  has_node || { [ -d "$built/node" ] && PATH=$built/node/bin:$PATH && has_node; }
}

# Fetches the official build that node.sha256 names. With the checksum in the checkout, a mirror need not be trusted.
install_node() {
  if find_node; then return 0; fi
  local platform line file url draft=$built/node.part
  platform=$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
  if ! line=$(grep -e "-$platform\.tar\.gz$" scripts/node.sha256); then
    say "This script has no Node.js for $platform. Install 22.12 or later, with npm."
    return 1
  fi
  file=${line##* }
  url=${NODEJS_ORG_MIRROR:-${NVM_NODEJS_ORG_MIRROR:-${FNM_NODE_DIST_MIRROR:-https://nodejs.org/dist}}}
  url=${url%/}/$(echo "$file" | cut -d- -f2)/$file
  install_packages curl ca-certificates || return 1
  say "About to fetch $file into $built/node, to build the web UI."
  rm -rf "$draft" "$built/node" && mkdir -p "$draft/node" || return 1
  if ! download "$url" "$draft/$file"; then
    say "Node.js could not be fetched. Set https_proxy, or NODEJS_ORG_MIRROR for a mirror."
  elif [ "$(cd "$draft" && sha256 "$file")" != "$line" ]; then
    say "The download does not have the checksum in scripts/node.sha256, so it is not used. Try another mirror."
  else
    tar -xzf "$draft/$file" --no-same-owner --strip-components 1 -C "$draft/node" && mv "$draft/node" "$built/node"
  fi
  rm -rf "$draft"
  find_node
}

# Where the web UI can be built, a failure to build it is an error, and so is tried again the next time.
choose_ui() {
  if find_node; then export CHITAL_UI=${CHITAL_UI:-required}; else export CHITAL_UI=skip; fi
}
