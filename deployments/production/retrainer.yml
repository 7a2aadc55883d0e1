# Plans each pull request, and registers the deployment on merge. Copy this file to .github/workflows/.
# docs/production.md lists the variables, the secret and the two federated credentials that it needs.
name: retrainer

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: retrainer-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
  AZURE_RESOURCE_GROUP: ${{ vars.AZURE_RESOURCE_GROUP }}
  AZUREML_WORKSPACE_NAME: ${{ vars.AZUREML_WORKSPACE_NAME }}
  # Or the default chain would try the runner's own managed identity before the login below.
  AZURE_TOKEN_CREDENTIALS: AzureCliCredential

jobs:
  retrainer:
    # GitHub gives a pull request from a fork no OIDC token.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip

      - name: Install
        run: pip install --requirement requirements.txt

      # After installing, since the token that GitHub issues lasts only minutes.
      - uses: azure/login@v3
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}

      # The indent makes the plan a block of code in the summary.
      - name: Plan
        shell: bash
        run: retrainer plan --workspace azure 2>&1 | sed 's/^/    /' | tee --append "$GITHUB_STEP_SUMMARY"

      # The workers have the project where the Dockerfile puts it.
      - name: Register the deployment
        if: github.event_name == 'push'
        shell: python
        env:
          PREFECT_API_URL: ${{ vars.PREFECT_API_URL }}
          # A server of your own takes the first, and Prefect Cloud the second.
          PREFECT_API_AUTH_STRING: ${{ secrets.PREFECT_API_AUTH_STRING }}
          PREFECT_API_KEY: ${{ secrets.PREFECT_API_KEY }}
          WORK_POOL: ${{ vars.WORK_POOL || 'ml-workers' }}
        run: |
          import os

          from retrainer import deploy_to_pool

          on_workers = {"env": {"RETRAINER_SPEC": "/project/retrainer.yaml"}}
          deploy_to_pool("retrainer.yaml", os.environ["WORK_POOL"], workspace="azure", job_variables=on_workers)
