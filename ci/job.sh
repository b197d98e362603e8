#!/bin/sh
# One CI job's drill, for GitHub Actions, GitLab and Jenkins. A release has it beside the binary.
#
#   job.sh run      undoes what dead jobs left, runs the profile, and exits with the verdict
#   job.sh finish   for the step that always runs: stops a run that is still going, and undoes what it left
#
# Both leave what may be published in reports/, beside this file. The inputs are the
# CACHEDRILL_ variables of docs/guides/ci.md, and are never evaluated as shell code.
set -u
here=$(cd "$(dirname "$0")" && pwd) || exit 2
stopped='' drill='' code=''

say() { printf 'cachedrill: %s\n' "$1" >&2; }

refuse() {
  say "$1"
  end 2
}

trim() { printf '%s\n' "$1" | sed 's/^[[:space:]]*//; s/[[:space:]]*$//'; }

random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

# GitHub obeys "::command::" and "##[command]" in a step's output, and cachedrill quotes the target's replies.
pause_workflow_commands() {
  [ -n "${GITHUB_ACTIONS:-}" ] || return 0
  exec 2>&1 # the runner keeps no order between the two
  token=$(random 16)
  echo "::stop-commands::$token"
  trap 'echo "::$token::"' EXIT
}

# A runner may signal only this shell, so it passes the signal on.
stop() {
  stopped=yes woken=yes
  [ -z "$drill" ] || kill -TERM "$drill" 2>/dev/null
}

# cachedrill runs the binary in the background, since a shell takes no signal while it waits for a command.
cachedrill() {
  # At a job's end GitHub kills each process that has the job's id, even one that is putting things back.
  RUNNER_TRACKING_ID='' "$here/cachedrill" "$@" &
  child=$!
  echo "$child" >>"$here/processes"
  if [ "$1" = run ]; then
    drill=$child
    [ -z "$stopped" ] || stop
  fi
  woken=yes status=''
  while [ -n "$woken" ]; do
    woken=''
    wait "$child"
    latest=$?
    # 127 means that the wait before this one already had the exit code.
    [ "$latest" = 127 ] && [ -n "$status" ] || status=$latest
  done
  drill=''
  return "$status"
}

permitted() {
  hosts=$(printf '%s' "${CACHEDRILL_ALLOW:-}" | tr -s ', \t\r\n' '[,*]' | sed 's/^,//; s/,$//')
  [ -z "$hosts" ] || set -- "$@" "--allow=$hosts"
  case $(trim "${CACHEDRILL_ALLOW_EXEC:-}") in
    true) set -- "$@" --allow-exec ;;
    false | '') ;;
    *) refuse "allow-exec must be true or false" ;;
  esac
  cachedrill "$@"
}

# read_runner sets the labels, the workspace, and a folder that outlives the job.
read_runner() {
  lasting=${XDG_STATE_HOME:-${HOME:-}/.local/state}
  if [ -n "${GITHUB_ACTIONS:-}" ]; then
    commit=$GITHUB_SHA build=$GITHUB_RUN_ID.$GITHUB_RUN_ATTEMPT project=$GITHUB_REPOSITORY workspace=$GITHUB_WORKSPACE
    # A container job's home is emptied with the job.
    [ "${HOME:-}" != /github/home ] || lasting=$RUNNER_TOOL_CACHE
    lasting=$lasting/cachedrill
  elif [ -n "${GITLAB_CI:-}" ]; then
    commit=$CI_COMMIT_SHA build=$CI_JOB_ID project=$CI_PROJECT_ID workspace=$CI_PROJECT_DIR
    lasting=$CI_BUILDS_DIR/.cachedrill
  else
    commit=${GIT_COMMIT:-} build=${BUILD_TAG:-} project=${JOB_NAME:-jobs} workspace=${WORKSPACE:-$PWD}
    lasting=$lasting/cachedrill
  fi
}

make_runs_folder() {
  name=$(printf '%s' "${CACHEDRILL_NAME:-cachedrill}" | tr '/\r\n' '[_*]')
  runs=$(trim "${CACHEDRILL_RUNS:-}")
  runs=${runs:-$lasting/$project/$name}
  case $runs in
    *[[:cntrl:]]*) refuse "runs must be one line" ;;
    /*) ;;
    *) refuse "runs must be an absolute path, without ~ or variables, such as /var/lib/cachedrill/staging" ;;
  esac
  (umask 077 && mkdir -p "$runs") || refuse "the folder for the runs cannot be made; set runs to one that the runner's user can write to"
  runs=$(cd "$runs" && pwd -P) || refuse "the folder for the runs cannot be opened; set runs to one of the runner's user"
  for emptied in "$workspace" "${RUNNER_TEMP:-$workspace}"; do
    case $runs/ in
      "$(cd "$emptied" && pwd -P)"/*) refuse "the next job empties $emptied, and would lose what a dead one has to undo; set runs to a folder outside it" ;;
    esac
  done
}

# with_flags calls its arguments as a command, with the user's flags and the labels added.
with_flags() {
  while read -r flag value; do
    case $flag in
      '' | '#'*) continue ;;
      --*=*) flag=$flag${value:+ $value} ;;
      --*)
        case " $value" in *' --'*) refuse "flags: give each flag a line of its own; if this is one value, write $flag=VALUE" ;; esac
        flag=$flag${value:+=$value}
        ;;
      *) refuse "flags: each line must be one flag of cachedrill run, such as --scale 0.5" ;;
    esac
    case $flag in
      --out | --out=*) refuse "flags: the job names the run's folder; use runs in place of --out" ;;
      --allow | --allow[=-]*) refuse "flags: undoing needs the permissions too; use allow and allow-exec" ;;
      --help* | --dry-run*) refuse "flags: with $flag the job would pass without a drill" ;;
      --label=commit=*) commit='' ;;
      --label=build=*) build='' ;;
    esac
    set -- "$@" "$flag"
  done <<FLAGS
$(printf '%s' "${CACHEDRILL_FLAGS:-}" | tr -d '\r')
FLAGS
  "$@" ${commit:+"--label=commit=$commit"} ${build:+"--label=build=$build"}
}

undo_and_drill() {
  permitted undo --all "$runs" || {
    code=$?
    say "no drill was run, since an earlier one is not over or not undone. Jobs for different systems each need their own name or runs."
    end "$code"
  }
  [ -z "$stopped" ] || end 143
  run=$runs/$(date -u +%Y%m%d-%H%M%S)-$(random 3)
  printf '%s\n' "$run" >"$here/folder" || end 2
  permitted run --out "$run" "$@"
  code=$?
  undo_own_run || code=4
  end "$code"
}

undo_own_run() {
  left=0
  case $code in
    0 | 1 | 3) ;; # these say that all was put back
    *) [ ! -f "$run/undo.jsonl" ] || permitted undo "$run" || left=4 ;;
  esac
  # A run that was killed has written no reports.
  [ -f "$run/summary.json" ] || [ ! -s "$run/recording.jsonl" ] || cachedrill report "$run"
  return "$left"
}

# publish copies only the reports. The journal and the recording hold the system's own data.
publish() {
  mkdir -p "$here/reports"
  echo "cachedrill gave no verdict, and exited with code $code. The job's log says why." >"$here/reports/summary.md"
  for report in summary.md summary.json junit.xml report.html; do
    [ -z "$run" ] || [ ! -f "$run/$report" ] || cp "$run/$report" "$here/reports/"
  done
  [ "$code" != 4 ] || printf '\n**A change could not be undone, so the system may still have it.** The next job tries again.\n' >>"$here/reports/summary.md"
  echo "$code" >"$here/exit-code"
}

tell_github() {
  cat "$here/reports/summary.md" >>"$GITHUB_STEP_SUMMARY"
  printf 'exit-code=%s\nreports=%s\nrun=%s\n' "$code" "$here/reports" "$run" >>"$GITHUB_OUTPUT"
}

end() {
  code=$1
  publish
  exit "$code"
}

# is_ours guards against a number that has gone to another process, as it does in a new container.
is_ours() {
  { tr '\0' ' ' <"/proc/$1/cmdline" || ps -ww -o args= -p "$1"; } 2>/dev/null | grep -qF -e "$here/cachedrill " -e 'job.sh run'
}

# Some runners start the last step while the cancelled one is still going.
stop_run_step() {
  waited=0
  while read -r process; do
    is_ours "$process" || continue
    kill -TERM "$process"
    # GitHub ends a cancelled job after five minutes.
    while is_ours "$process" && [ "$waited" -lt 240 ]; do
      sleep 1
      waited=$((waited + 1))
    done
  done <"$here/processes"
}

trap stop INT TERM HUP
pause_workflow_commands
run=''
case ${1:-} in
  run)
    rm -rf "$here/folder" "$here/exit-code" "$here/reports"
    echo $$ >"$here/processes" || exit 2
    profile=$(trim "${CACHEDRILL_PROFILE:-}")
    case $profile in
      '') refuse "profile is missing; give a file or the name of a built-in drill" ;;
      -*) profile=./$profile ;;
    esac
    read_runner
    make_runs_folder
    with_flags undo_and_drill "$profile"
    ;;
  finish)
    [ -f "$here/processes" ] || exit 0
    [ -f "$here/exit-code" ] || stop_run_step
    code=$(cat "$here/exit-code" 2>/dev/null || echo 137)
    run=$(cat "$here/folder" 2>/dev/null)
    left=0
    [ -z "$run" ] || undo_own_run || code=4
    publish
    [ -z "${GITHUB_ACTIONS:-}" ] || tell_github
    exit "$left"
    ;;
  *)
    say "job.sh takes run or finish"
    exit 2
    ;;
esac
