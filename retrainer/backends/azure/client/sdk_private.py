"""All that retrainer takes from the private parts of azure-ai-ml. A test pins each."""

from typing import Any

from azure.ai.ml import MLClient, _azure_environments


def run_history(client: MLClient, job: str) -> Any:
    """A job's or a trial's record in run history, which alone has its times and its error."""
    return client.jobs._runs_operations.get_run(job)


def as_job(node: Any) -> Any:
    """What `jobs.create_or_update` makes of `command` or `sweep`, whose own `dump` is a pipeline step's."""
    return node._to_job() if hasattr(node, "_to_job") else node


def authority() -> str:
    """Where to log in, for the cloud that AZUREML_CURRENT_CLOUD names."""
    return str(_azure_environments._get_active_directory_url_from_metadata())


def resource_manager() -> str:
    """ARM's address in that cloud."""
    return str(_azure_environments._get_base_url_from_metadata()).rstrip("/")
