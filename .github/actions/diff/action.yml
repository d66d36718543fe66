name: helmrunner diff
description: Shows what a pull request changes in a Flux repository, in one comment.

inputs:
  path:
    description: A cluster's folder, or the root of a repository with several clusters.
    required: true
  base:
    description: The branch to compare with.
    default: ${{ github.base_ref }}
  server:
    description: A helmrunner server, to compare with its cluster instead of with a branch.
    default: ""
  arguments:
    description: More arguments for `helmrunner diff`, quoted as in a shell. Nothing is expanded.
    default: ""
  fail-on:
    description: Fails the job on a finding of this severity or worse (info, warning or critical).
    default: ""
  id:
    description: The comment's name. Steps with the same path need one each.
    default: ""
  working-directory:
    description: The checkout.
    default: .
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}

outputs:
  differs:
    description: "`true` or `false`. Empty if the diff failed, or with fail-on."
    value: ${{ steps.diff.outputs.differs }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install helmrunner
      shell: bash
      working-directory: ${{ github.action_path }}/../../..
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/helmrunner-venv"
        "$RUNNER_TEMP/helmrunner-venv/bin/pip" install --quiet --disable-pip-version-check \
          --constraint constraints.txt .
    - id: diff
      name: Compare and comment
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables, so that no shell reads them as code.
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ID: ${{ inputs.id }}
        INPUT_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        HEAD_COMMIT: ${{ github.event.pull_request.head.sha }}
      run: |
        "$RUNNER_TEMP/helmrunner-venv/bin/python" "$GITHUB_ACTION_PATH/comment.py"
