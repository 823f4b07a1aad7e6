# Runs a git command that only reads, without any program that the repository names: its .git folder may
# have come from a stranger, in an archive. The arguments are those that programs.py accepts.

while [[ $1 == -C || $1 == --no-pager ]]; do
  if [[ $1 == -C ]]; then
    shift
    if [[ $1 == /* ]]; then cd -P "$1"; else cd -P "./$1"; fi || exit 128
  fi
  shift
done
name=$1
shift

# No fetching of missing objects, and no rewriting of the index where that is optional.
export GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0 CIRI_NOTHING=
guards=(--no-pager -c core.fsmonitor= -c core.hooksPath=/dev/null -c safe.bareRepository=explicit)
guards+=(-c log.showSignature=false -c log.diffMerges=separate -c diff.submodule=short -c submodule.recurse=false)
guards+=(-c status.submoduleSummary=false -c mailmap.file=/dev/null)
for program in gpg gpg.openpgp gpg.x509 gpg.ssh; do
  guards+=(-c "$program.program=/dev/null")
done

# core.worktree could point at any folder.
top=$(pwd -P)
until [[ -z $top || -f $top/.git || -e $top/.git/HEAD ]]; do top=${top%/*}; done
guards+=("--work-tree=${top:-$PWD}")

# Filters and hooks have names of the repository's choosing. The user's own, such as Git LFS, stay.
while IFS= read -rd '' scope && IFS= read -rd '' key; do
  [[ $scope == global || $scope == system ]] || guards+=("--config-env=$key=CIRI_NOTHING")
done < <(git "${guards[@]}" config -z --show-scope --name-only --get-regexp '^(filter|hook)\.')

# Private files, whose names match a line of $CIRI_PRIVATE, pass for binary. So no version of them is shown.
if [[ $CIRI_PRIVATE ]]; then
  own=$(git "${guards[@]}" config --global --includes --path core.attributesFile)
  attributes=$(mktemp) || exit 128
  {
    cat "${own:-${XDG_CONFIG_HOME:-$HOME/.config}/git/attributes}" 2>/dev/null
    while IFS= read -r pattern; do printf '\n%s -diff\n' "$pattern"; done <<<"$CIRI_PRIVATE"
  } >"$attributes" || exit 128
  exec 9<"$attributes"
  rm "$attributes"
  guards+=(-c core.attributesFile=/dev/fd/9)
fi

# Looking inside a submodule would run git there, under that one's settings.
case $name in
  status) set -- --ignore-submodules=dirty "$@" ;;
  diff | log | show) set -- --no-ext-diff --no-textconv --ignore-submodules=dirty "$@" ;;
  blame) set -- --no-textconv --no-ignore-revs-file "$@" ;;
esac

# Fails on a git that is too old to have listed the filters above.
git --config-env=ciri.nothing=CIRI_NOTHING version >/dev/null 2>&1 || {
  echo "git 2.31 or later is needed to run it unasked." >&2
  exit 128
}
exec git "${guards[@]}" "$name" "$@"
