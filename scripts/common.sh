# Shared by the scripts in this folder, which source it.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Tools that the distribution lacks, or has in too old a version.
[[ ${XDG_CACHE_HOME:-} == /* ]] || unset XDG_CACHE_HOME
export PORTML_TOOLS=${PORTML_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/portml-tools}

heading() {
  printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu: make sure that the equivalents of these are installed: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

build_packages=(build-essential cmake ninja-build pkg-config libcjson-dev libxxhash-dev nanopb
  libnanopb-dev)

# private_apt FOLDER ARGUMENT... runs apt-get on FOLDER/sources.list, with its state in FOLDER too.
private_apt() {
  mkdir -p "$1"/{lists/partial,cache}
  apt-get -qq -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1/cache" -o Acquire::Languages=none \
    -o APT::Sandbox::User="$(id -un)" "${@:2}"
}
