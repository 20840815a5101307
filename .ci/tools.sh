# Programs from conda-forge that the checks use. They are kept in one prefix, between runs.
tools="${XDG_CACHE_HOME:-$HOME/.cache}/taskloom-ci"
PATH="$PATH:$tools/bin"

# Installs those of the named programs that are not on the PATH.
need_tools() {
  local tool action=create missing=()
  for tool in "$@"; do
    command -v "$tool" >/dev/null || missing+=("$tool")
  done
  ((${#missing[@]})) || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Not installed: ${missing[*]}. Put them on the PATH, or install micromamba, which then fetches them." >&2
    return 1
  fi
  [ -d "$tools/conda-meta" ] && action=install
  micromamba "$action" -q -y -p "$tools" --override-channels -c conda-forge "${missing[@]}"
}
