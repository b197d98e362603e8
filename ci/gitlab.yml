# A GitLab job that runs a cachedrill profile. See docs/guides/ci.md.
spec:
  inputs:
    version:
      description: The release to install, such as v1.2.0.
    source:
      description: The URL or folder that has the release's archives.
    profile:
      description: The profile's file, or the name of a built-in drill.
    allow:
      description: The hosts outside loopback that may be contacted, separated by commas, spaces or lines.
      default: ""
    allow-exec:
      description: Whether the profile may run its commands.
      type: boolean
      default: false
    flags:
      description: More flags of cachedrill run, one on each line.
      default: ""
    name:
      description: Names the job, its resource group and the default folder of runs. Each system under test needs its own.
      default: cachedrill
    runs:
      description: The folder that keeps the runs and their undo journals. It must outlive the job.
      default: ""
    sha256:
      description: The archive's checksum. The default is the one in the source's SHA256SUMS.
      default: ""
    stage:
      description: The job's stage.
      default: test
---
"$[[ inputs.name ]]":
  stage: "$[[ inputs.stage ]]"
  resource_group: "$[[ inputs.name ]]"
  interruptible: false
  # A job that reaches its own timeout skips after_script, so the script's comes first.
  timeout: 1h
  # Inputs reach the scripts only as variables that are not expanded. In a script's text they would be code.
  variables:
    RUNNER_SCRIPT_TIMEOUT: 45m
    RUNNER_AFTER_SCRIPT_TIMEOUT: 10m
    CACHEDRILL_VERSION: {value: "$[[ inputs.version ]]", expand: false}
    CACHEDRILL_SOURCE: {value: "$[[ inputs.source ]]", expand: false}
    CACHEDRILL_SHA256: {value: "$[[ inputs.sha256 ]]", expand: false}
    CACHEDRILL_PROFILE: {value: "$[[ inputs.profile ]]", expand: false}
    CACHEDRILL_ALLOW: {value: "$[[ inputs.allow ]]", expand: false}
    # The space makes text of the boolean, as a variable must be.
    CACHEDRILL_ALLOW_EXEC: {value: "$[[ inputs.allow-exec ]] ", expand: false}
    CACHEDRILL_FLAGS: {value: "$[[ inputs.flags ]]", expand: false}
    CACHEDRILL_NAME: {value: "$[[ inputs.name ]]", expand: false}
    CACHEDRILL_RUNS: {value: "$[[ inputs.runs ]]", expand: false}
  script:
    - rm -rf "$CI_PROJECT_DIR/.cachedrill-job"
    # An include brings no other file along, so this is a copy of install.sh. A test keeps the two the same.
    - |
      sh -s "$CI_PROJECT_DIR/.cachedrill-job" <<'INSTALL'
      #!/bin/sh
      # Unpacks one release of cachedrill into the folder $1, once its archive has the right checksum.
      # It reads CACHEDRILL_VERSION, CACHEDRILL_SOURCE and CACHEDRILL_SHA256; see docs/guides/ci.md.
      # Its messages repeat no input: the source may hold a password.
      set -eu
      fail() {
        echo "cachedrill: $1" >&2
        exit 2
      }
      version=${CACHEDRILL_VERSION:-} source=${CACHEDRILL_SOURCE:-} wanted=${CACHEDRILL_SHA256:-}
      case $version in
        *[!0-9A-Za-z.+-]*) fail "version has a character that no release has; give one such as v1.2.0" ;;
        *[0-9]*) ;;
        *) fail "version must name one release, such as v1.2.0" ;;
      esac
      case $source in
        '') fail "source is missing; give the URL or the folder that has the release's archives" ;;
        https://*) redirects=https ;;
        http://*)
          redirects=http,https
          [ -n "$wanted" ] || fail "over plain HTTP, SHA256SUMS proves nothing; give sha256 too"
          ;;
        *) [ -d "$source" ] || fail "source is neither an HTTP(S) URL nor a folder on this runner" ;;
      esac
      case $(uname -sm) in
        'Linux x86_64') platform=linux_amd64 ;;
        'Linux aarch64' | 'Linux arm64') platform=linux_arm64 ;;
        'Darwin x86_64') platform=darwin_amd64 ;;
        'Darwin arm64') platform=darwin_arm64 ;;
        *) fail "there is no release for $(uname -sm); use a Linux or macOS runner" ;;
      esac
      name=cachedrill_${version}_$platform

      mkdir -p "$1"
      scratch=$(mktemp -d "$1/download.XXXXXX")
      trap 'rm -rf "$scratch"' EXIT
      fetch() {
        case $source in
          http://* | https://*)
            curl --fail --silent --show-error --globoff --netrc-optional --location --proto-redir "=$redirects" \
              --retry 3 --connect-timeout 30 --max-time 600 --output "$scratch/$1" "${source%/}/$1"
            ;;
          *) cp -- "$source/$1" "$scratch/$1" ;;
        esac || fail "$1 could not be had from the source; check version and source"
      }
      fetch "$name.tar.gz"
      if [ -z "$wanted" ]; then
        fetch SHA256SUMS
        wanted=$(tr -d '\r*' <"$scratch/SHA256SUMS" | awk -v file="$name.tar.gz" '$2 == file { print $1 }')
        [ -n "$wanted" ] || fail "SHA256SUMS does not list $name.tar.gz"
      fi
      # macOS has only shasum.
      found=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$scratch/$name.tar.gz" | cut -d' ' -f1)
      [ -n "$found" ] || fail "the runner has neither sha256sum nor shasum"
      printf '%s\n' "$wanted" | grep -iqwF "$found" ||
        fail "$name.tar.gz has the checksum $found, which is not the expected one; nothing was installed"
      tar -xzf - -C "$1" --strip-components 1 "$name/cachedrill" "$name/job.sh" <"$scratch/$name.tar.gz" ||
        fail "$name.tar.gz is not an archive of that release"
      echo "Installed cachedrill $version ($found)."
      INSTALL
    - sh "$CI_PROJECT_DIR/.cachedrill-job/job.sh" run
  after_script:
    - if [ -f "$CI_PROJECT_DIR/.cachedrill-job/job.sh" ]; then sh "$CI_PROJECT_DIR/.cachedrill-job/job.sh" finish; fi
  artifacts:
    when: always
    paths: [.cachedrill-job/reports/]
    reports: {junit: .cachedrill-job/reports/junit.xml}
