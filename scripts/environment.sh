# Sourced by the other scripts: Python environments, kept outside the checkout.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export RESIDENT_LLM_DEV=${RESIDENT_LLM_DEV:-${XDG_CACHE_HOME:-$HOME/.cache}/resident-llm-dev}
BASE_PYTHON=${PYTHON:-$(command -v python3 || command -v python)}

python_of() {
  if [ -d "$RESIDENT_LLM_DEV/$1/Scripts" ]; then echo "$RESIDENT_LLM_DEV/$1/Scripts/python.exe"; else echo "$RESIDENT_LLM_DEV/$1/bin/python"; fi
}

# install ENVIRONMENT FILE...: installs each requirements file, unless it is installed as it stands.
install() {
  local name=$1 file stamp
  shift
  [ -x "$(python_of "$name")" ] || "$BASE_PYTHON" -m venv "$RESIDENT_LLM_DEV/$name"
  for file in "$@"; do
    stamp="$RESIDENT_LLM_DEV/$name/installed-$(cksum < "$ROOT/$file" | cut -d' ' -f1)"
    [ -e "$stamp" ] && continue
    echo "Installing $file into $RESIDENT_LLM_DEV/$name" >&2
    "$(python_of "$name")" -m pip install --quiet --disable-pip-version-check -r "$ROOT/$file" >&2
    touch "$stamp"
  done
}

# debian PACKAGE...: installs them if one is missing and we are able to.
debian() {
  dpkg -s "$@" > /dev/null 2>&1 && return
  command -v apt-get > /dev/null || { echo "Without apt-get, install these yourself: $*" >&2; return 1; }
  local as_root=
  [ "$(id -u)" = 0 ] || as_root=sudo
  $as_root apt-get update -qq && $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" > /dev/null
}
