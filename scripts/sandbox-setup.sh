# shellcheck shell=bash
# What scripts/start installs for the agent's sandbox. Chital starts without any of it. Sourced after prerequisites.sh.

# A shell, the skills and PDFs need these.
install_small_programs() { install_packages bubblewrap curl git poppler-data poppler-utils python3 python3-pip; }

# Ubuntu's package only installs a snap, which needs snapd and the home folder, and so cannot run in a sandbox.
chromium_is_only_a_snap() {
  grep -Eq '^ID(_LIKE)?=.*ubuntu' /etc/os-release 2> /dev/null &&
    ! apt-cache show chromium 2> /dev/null | grep '^Version: ' | grep -v snap > /dev/null
}

install_large_programs() {
  local programs=(libreoffice-writer libreoffice-calc libreoffice-impress libreoffice-math tesseract-ocr
    tesseract-ocr-chi-sim libarchive-tools libtiff-tools fontconfig fonts-crosextra-carlito fonts-liberation
    fonts-noto-cjk npm)
  if is_installed chromium || ! chromium_is_only_a_snap; then
    programs+=(chromium)
  else
    say "Leaving out Chromium: on Ubuntu it is a snap, which a sandbox cannot run. For a browser, install Google Chrome; docs/install.md has other ways."
  fi
  install_packages "${programs[@]}"
}

# Whether AppArmor keeps this user's bubblewrap from making namespaces, as on Ubuntu 24.04.
apparmor_blocks_sandbox() {
  [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2> /dev/null)" = 1 ] && have bwrap &&
    ! bwrap --unshare-user --unshare-net --ro-bind / / true 2> /dev/null
}

# Offers a profile for the binary $1. That changes the machine's security policy, so it is never done unasked.
offer_apparmor_profile() {
  local name draft pattern command answer
  # Each checkout has its own profile.
  name=chital-$(echo "$1" | cksum | cut -d' ' -f1)
  if [ -e "/etc/apparmor.d/$name" ] || ! apparmor_blocks_sandbox; then return 0; fi

  # The path is escaped for AppArmor's patterns, and then for sed.
  pattern=$(printf '%s\n' "$1" | sed -e 's/[][{}*?^"\\]/\\&/g' -e 's/[\\&|]/\\&/g')
  draft=${1%/*/*}/$name
  sed "s|^profile chital [^ ]*|profile $name \"$pattern\"|" deploy/apparmor-profile > "$draft" || return 1
  draft=\'$(printf '%s\n' "$draft" | sed "s/'/'\\\\''/g")\'
  command="apparmor_parser --replace --skip-cache $draft && install -m 644 $draft /etc/apparmor.d/$name"

  say "AppArmor does not let Chital make its sandbox here, so the agent would have no shell."
  say "A profile lets $1, and what it starts, create user namespaces. The command, as root: $command"
  if [ -t 0 ] && [ -t 2 ] && read -r -p "Install the profile? [Y/n] " answer && [[ ${answer:-y} == [Yy]* ]]; then
    can_be_root && as_root "$command" && return 0
  fi
  say "The profile is not installed. Run that command, or \`scripts/start setup\` at a terminal."
  return 1
}

# On macOS the sandbox is a container, so the programs and a Linux build of Chital go into its image.
build_sandbox_image() {
  if ! docker info &> /dev/null; then
    say "On macOS the agent's shell needs a running Docker engine: Docker Desktop, or \`brew install colima docker\` and \`colima start\`."
    return 1
  fi
  say "About to build the image chital-sandbox with Docker."
  docker build -t chital-sandbox -f deploy/sandbox.Dockerfile --build-arg SUPERVISOR=built . >&2
}
