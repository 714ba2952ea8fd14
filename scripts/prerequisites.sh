# shellcheck shell=bash
# Installs what is missing, and says so first. Sourced by the other scripts, from the project's root.

say() { printf '%s\n' "$*" >&2; }

have() { command -v "$1" > /dev/null; }

# Each argument names a need as it is known on Debian. Prints those that are not met.
missing() {
  local need
  for need in "$@"; do
    case $need in
      bubblewrap) have bwrap ;;
      build-essential) have cc && have c++ ;;
      ca-certificates) [ -e /etc/ssl/certs/ca-certificates.crt ] || [ -e /etc/pki/tls/certs/ca-bundle.crt ] ;;
      # The sandbox sees the system's Python, not one in a home folder.
      python3) [ -x /usr/bin/python3 ] ;;
      python3-matplotlib) /usr/bin/python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("matplotlib"))' 2> /dev/null ;;
      python3-pip) /usr/bin/python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("pip"))' 2> /dev/null ;;
      poppler-data) [ -d /usr/share/poppler/cMap ] ;;
      poppler-utils) [ -x /usr/bin/pdftotext ] ;;
      procps) have ps ;;
      dosfstools) [ -x /usr/sbin/mkfs.vfat ] ;;
      docker.io) PATH=$PATH:/usr/sbin have dockerd && have docker ;;
      debootstrap) PATH=$PATH:/usr/sbin have debootstrap ;;
      python3-venv) /usr/bin/python3 -c 'import ensurepip' 2> /dev/null ;;
      *) have "$need" ;;
    esac || printf '%s\n' "$need"
  done
}

install_packages() {
  local needs=() need
  while read -r need; do needs+=("$need"); done < <(missing "$@")
  [ ${#needs[@]} -gt 0 ] || return 0

  local list=" ${needs[*]} " install
  if have apt-get; then
    install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends$list"
  elif have dnf; then
    list=${list/build-essential/gcc-c++} && list=${list/python3-venv/python3} && list=${list/shellcheck/ShellCheck}
    list=${list/procps/procps-ng}
    install="dnf install -y$list"
  elif have pacman; then
    list=${list/build-essential/gcc} && list=${list/python3-venv/python} && list=${list//python3/python}
    list=${list/poppler-utils/poppler} && list=${list/procps/procps-ng}
    install="pacman -S --needed --noconfirm$list"
  else
    say "Please install:$list(Debian's names). This script knows only apt-get, dnf and pacman."
    return 1
  fi

  say "Missing: ${needs[*]}. About to run, as root: $install"
  if [ "$(id -u)" = 0 ]; then
    sh -c "$install" >&2
  elif have sudo; then
    sudo sh -c "$install" >&2
  else
    say "You are not root and there is no sudo. Ask an administrator to run that command."
    return 1
  fi
}

install_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
  found=$(rustc --version 2> /dev/null | cut -d' ' -f2) || true
  if [ -n "$found" ] && [ "$(printf '%s\n' "$wanted" "$found" | sort -V | head -1)" = "$wanted" ]; then
    return 0
  fi
  if ! have rustup; then
    install_packages curl ca-certificates
    say "Rust $wanted or later is missing. About to install rustup from https://sh.rustup.rs into your home folder."
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none >&2
  fi
  say "About to install Rust $wanted with rustup. Your default toolchain stays as it is."
  rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt >&2
  export RUSTUP_TOOLCHAIN=$wanted
}

has_node() {
  have npm && node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + +b >= 20019 ? 0 : 1)'
}

# Where the web UI can be built, a failure to build it is an error, and so is tried again the next time.
choose_ui() {
  if has_node; then export CHITAL_UI=${CHITAL_UI:-required}; else export CHITAL_UI=skip; fi
}
