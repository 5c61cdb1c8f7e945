# Sourced by the other scripts. `set_up [EXTRAS]` makes .venv on first use and keeps it in step with the project.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

find_python() {
  local candidate
  for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "error: neuroevo needs Python 3.11 or later; install it, or set PYTHON to it" >&2
  return 2
}

pip_install() { "$venv/bin/python" -m pip install --disable-pip-version-check -qq -c "$root/constraints.txt" "$@"; }

set_up() {
  local extras=${1:-} python wanted
  wanted=$({ echo "$root"; cat "$root/pyproject.toml" "$root/constraints.txt"; } | cksum)
  local stamp=$venv/.installed-${extras:-core}
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return

  if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python) || exit
    "$python" -m venv "$venv"
  fi
  # This succeeds if torch is installed, or if pip has its wheel on disk.
  if [[ $(uname) == Linux ]] && ! pip_install --dry-run --no-deps --no-index torch >/dev/null 2>&1; then
    echo "On Linux, torch comes with CUDA: a download of several GB. With no GPU, you can press Ctrl-C," >&2
    echo "install a CPU build of torch into $venv, and run this again." >&2
  fi
  echo "Installing into $venv (first use only) ..." >&2
  pip_install -e "$root${extras:+[$extras]}" >&2
  echo "$wanted" >"$stamp"
  echo "$wanted" >"$venv/.installed-core"
}
