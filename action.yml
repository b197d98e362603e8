name: cachedrill
description: Run a cachedrill profile, publish its verdict, and put back whatever it changed.
branding: {icon: activity, color: orange}

inputs:
  version:
    description: The release to install, such as v1.2.0.
    required: true
  profile:
    description: The profile's file, or the name of a built-in drill.
    required: true
  allow:
    description: The hosts outside loopback that may be contacted, separated by commas, spaces or lines.
    default: ""
  allow-exec:
    description: Whether the profile may run its commands.
    default: "false"
  flags:
    description: More flags of cachedrill run, one on each line.
    default: ""
  name:
    description: Names the artifact and the default folder of runs. Each system under test needs its own.
    default: cachedrill
  runs:
    description: The folder that keeps the runs and their undo journals. It must outlive the job.
    default: ""
  source:
    description: The URL or folder that has the release's archives. The default is this action's own repository.
    default: ""
  sha256:
    description: The archive's checksum. The default is the one in the source's SHA256SUMS.
    default: ""
  upload:
    description: Whether to upload the reports as an artifact.
    default: "true"

outputs:
  exit-code:
    description: 0 for a pass, 1 for a fail, 2 if no load was sent, 3 if inconclusive, 4 if something was not undone.
    value: ${{ steps.finish.outputs.exit-code }}
  reports:
    description: The folder with summary.md, summary.json, junit.xml and report.html.
    value: ${{ steps.finish.outputs.reports }}
  run:
    description: The run's own folder, for compare and trend. It holds the system's data, so do not publish it.
    value: ${{ steps.finish.outputs.run }}

# Inputs reach the scripts only through env. In a script's text they would be code.
runs:
  using: composite
  steps:
    - name: Install cachedrill
      id: install
      shell: sh
      env:
        CACHEDRILL_VERSION: ${{ inputs.version }}
        CACHEDRILL_SOURCE: ${{ inputs.source }}
        CACHEDRILL_SHA256: ${{ inputs.sha256 }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: |
        if [ -z "$CACHEDRILL_SOURCE" ] && [ -n "$ACTION_REPOSITORY" ]; then
          export CACHEDRILL_SOURCE="$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$CACHEDRILL_VERSION"
        fi
        job=$(mktemp -d "$RUNNER_TEMP/cachedrill.XXXXXX")
        sh "$GITHUB_ACTION_PATH/ci/install.sh" "$job"
        echo "job=$job" >>"$GITHUB_OUTPUT"
        echo "$job" >>"$GITHUB_PATH"

    - name: Undo what dead jobs left, and drill
      shell: sh
      env:
        CACHEDRILL_JOB: ${{ steps.install.outputs.job }}
        CACHEDRILL_PROFILE: ${{ inputs.profile }}
        CACHEDRILL_ALLOW: ${{ inputs.allow }}
        CACHEDRILL_ALLOW_EXEC: ${{ inputs.allow-exec }}
        CACHEDRILL_FLAGS: ${{ inputs.flags }}
        CACHEDRILL_NAME: ${{ inputs.name }}
        CACHEDRILL_RUNS: ${{ inputs.runs }}
      # To cancel, the runner signals only a step's first process.
      run: exec sh "$CACHEDRILL_JOB/job.sh" run

    - name: Undo what is left, and show the verdict
      id: finish
      if: always() && steps.install.outputs.job != ''
      shell: sh
      env:
        CACHEDRILL_JOB: ${{ steps.install.outputs.job }}
        CACHEDRILL_ALLOW: ${{ inputs.allow }}
        CACHEDRILL_ALLOW_EXEC: ${{ inputs.allow-exec }}
      run: exec sh "$CACHEDRILL_JOB/job.sh" finish

    - name: Upload the reports
      if: always() && steps.finish.outputs.reports != '' && inputs.upload == 'true'
      uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.finish.outputs.reports }}
