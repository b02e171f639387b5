# A GitHub Actions workflow that comments on a pull request with what its manifests would change in AWS.
# Copy it to .github/workflows/ in the repository that has the manifests, and fill in `env`.
#
# Whoever can open a pull request from a branch can use the role, so give it only these reads:
# - in IAM, the Get, List and Describe actions of the function's role in template.yaml, and cloudtrail:LookupEvents;
# - to see holds and settings, cloudformation:DescribeStacks on undrift's stack, lambda:GetFunctionConfiguration on
#   its function, and dynamodb:GetItem and dynamodb:Query on its table;
# - in the cluster, an EKS access entry whose group has the `get` and `list` rules of rbac.yaml and rbac-controller.yaml.
name: undrift

on:
  pull_request:
    paths: ["manifests/**"]

env:
  CLUSTER: prod
  AWS_REGION: us-east-1
  ROLE: arn:aws:iam::111122223333:role/undrift-pull-requests
  MANIFESTS: manifests
  # A rejected spec or drift fails the job, and an intended change does not. Add `access` to stop at any change of auth.
  # The audit sees neither a deleted object nor a field that the CRD's schema lacks.
  FAIL_ON: reported,held
  # Where undrift's releases are, and the one that your stack runs.
  UNDRIFT_REPOSITORY: example/undrift
  UNDRIFT_RELEASE: v0.1.0

permissions: {}

# Two runs at once could each add a comment.
concurrency:
  group: undrift-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  audit:
    # A fork's pull request can neither assume the role nor comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    # The runner has to reach the cluster's endpoint.
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install undrift
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir "$RUNNER_TEMP/undrift" && cd "$RUNNER_TEMP/undrift"
          gh release download "$UNDRIFT_RELEASE" --repo "$UNDRIFT_REPOSITORY" --pattern 'undrift-*.tar.gz' --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf undrift-*.tar.gz --strip-components 1
          pwd >>"$GITHUB_PATH"

      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ env.ROLE }}
          aws-region: ${{ env.AWS_REGION }}

      # For Kustomize or Helm, pipe `kustomize build` or `helm template` into `undrift audit -f -`.
      - name: Audit
        id: audit
        run: |
          undrift audit --cluster "$CLUSTER" -f "$MANIFESTS" --fail-on "$FAIL_ON" -o markdown | tee "$RUNNER_TEMP/audit.md"

      # The report has text from the pull request and from AWS, so it goes from file to file, and never into a command.
      - name: Comment
        if: ${{ !cancelled() && steps.audit.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          cd "$RUNNER_TEMP"
          export MARK="<!-- undrift $CLUSTER -->"
          {
            echo "$MARK"
            if [[ ! -s audit.md ]]; then
              echo "undrift could not audit these manifests. The job's log says why."
            elif (($(wc -c <audit.md) > 65000)); then
              # A comment holds 65,536 characters. The notice comes first, since the cut may leave a code block open.
              printf '%s\n\n' "This report is cut short. The job's log has all of it."
              head -c 65000 audit.md | sed '$d'
            else
              cat audit.md
            fi
          } >comment.md

          issues=repos/$GITHUB_REPOSITORY/issues
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq "$ours" | tail -n 1)
          if [[ -n $id ]]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field body=@comment.md
          fi
