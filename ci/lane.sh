# What the lanes on kind share. They set `work` and `nodes`.
# shellcheck shell=bash disable=SC2154
step() { echo "--- $* (at ${SECONDS}s)"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
kubectl() { docker exec --interactive "${nodes[0]}" kubectl "$@"; }
eventually() {
  for _ in $(seq 600); do
    "$@" > /dev/null 2>&1 && return
    sleep 0.5
  done
  fail "it never came about that $*"
}
# expect STATUS TEXT COMMAND...
expect() {
  local status=0
  "${@:3}" 2>&1 | tee "$work/said" || status=$?
  [ "$status" = "$1" ] || fail "the exit status was $status, not $1"
  grep -qE -- "$2" "$work/said" || fail "it did not say: $2"
}
all_pass() { expect 0 '^([0-9]+) trials? in .*: \1 passed$' "$@"; }
