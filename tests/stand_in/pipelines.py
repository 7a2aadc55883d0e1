"""A pipeline job. Its steps run one after another, and those of other types than these are only recorded."""

import json
import re
import uuid
from graphlib import TopologicalSorter

from tests.stand_in.running import Job
from tests.stand_in.web import found

_TYPES = {"command": "Command", "sweep": "Sweep"}


def component_of(workspace, asset):
    name, _, version = asset.split("/")[-3:]
    return found(found(workspace.assets["components"], name), version)["properties"]["componentSpec"]


def _sweep_fields(step):
    limits = step["limits"]
    return {
        "searchSpace": {
            name: [each["type"], [each["values"]]] for name, each in step["search_space"].items()
        },
        "samplingAlgorithm": {"samplingAlgorithmType": step["sampling_algorithm"]["type"].title()},
        "limits": {"maxTotalTrials": limits["max_total_trials"], "timeout": f"PT{limits['timeout']}S"},
    }


class Pipeline(Job):
    def _carry_out(self):
        self.started, self.status = self.created, "Running"
        body = self.body
        steps = body.get("jobs") or component_of(self.workspace, self.deployed)["jobs"]
        self._places = {
            f"parent.{kind}.{name}": given.get("uri", given.get("value"))
            for kind in ("inputs", "outputs")
            for name, given in body.get(kind, {}).items()
        }
        needs = {key: re.findall(r"parent\.jobs\.(\w+)", str(step)) for key, step in steps.items()}
        for key in TopologicalSorter(needs).static_order():
            if (child := self._step(key, steps[key])).status != "Completed":
                message = "Pipeline has failed child jobs."
                self.error = child.error and {"code": "UserError", "message": message}
                return child.status
        return "Completed"

    def _bound(self, given):
        link = re.fullmatch(r"\$\{\{(.*)\}\}", given.get("value", ""))
        return self._places[link[1]] if link else given.get("uri", given.get("value"))

    def _step(self, key, step):
        workspace, name = self.workspace, str(uuid.uuid4())
        body = {"jobType": _TYPES.get(step["type"], "Other"), "displayName": key, "properties": {}}
        body |= {"experimentName": self.body["experimentName"]}
        if body["jobType"] != "Other":
            body |= self._fields(step)
        # The same component with the same inputs, outputs and settings is not run again.
        sameness = json.dumps([step, body.get("inputs"), body.get("outputs")], sort_keys=True)
        earlier = None if self.body.get("settings", {}).get("force_rerun") else workspace.steps.get(sameness)
        if earlier:
            body |= {"jobType": "Other", "properties": {"azureml.reusedrunid": earlier.name}}
        (child := Job(workspace, name, body, self)).run()
        if child.status == "Completed":
            done = earlier or child
            if body.get("isDeterministic"):
                workspace.steps[sameness] = done
            for output, place in self._outputs_of(done, step).items():
                self._places[f"parent.jobs.{key}.outputs.{output}"] = place
        return child

    def _fields(self, step):
        component = component_of(self.workspace, step.get("trial", step)["componentId"])
        compute = step.get("computeId") or self.body.get("computeId", "")
        inputs = {}
        for each, given in step.get("inputs", {}).items():
            kind, value = component["inputs"][each]["type"], self._bound(given)
            is_data = kind.startswith("uri_") or kind.endswith("_model")
            inputs[each] = (
                {"jobInputType": kind, "uri": value}
                if is_data
                else {"jobInputType": "literal", "value": value}
            )
        outputs = {
            each: {"mode": "Upload"}
            | ({"uri": self._bound(given)} if (given := step.get("outputs", {}).get(each)) else {})
            for each in component.get("outputs", {})
        }
        runs = {
            "command": component["command"],
            "codeId": component.get("code", ""),
            "environmentId": component["environment"],
            "environmentVariables": step.get("environment_variables", {}),
        }
        for drawn in step.get("search_space", ()):
            runs["command"] = runs["command"].replace(f"inputs.{drawn}}}", f"search_space.{drawn}}}")
        return {
            "computeId": "" if compute.endswith("serverless") else compute,
            "identity": {"identityType": step.get("identity", {}).get("identity_type")},
            "isDeterministic": component["is_deterministic"],
            "inputs": inputs,
            "outputs": outputs,
            "limits": step.get("limits", {}),
        } | ({"trial": runs, **_sweep_fields(step)} if "trial" in step else runs)

    def _outputs_of(self, job, step):
        """A sweep's are those of its best trial."""
        if objective := step.get("objective"):
            trials = [each for each in self.workspace.jobs.values() if each.parent is job and each.metrics]
            best = max if objective["goal"] == "maximize" else min
            job = best(trials, key=lambda trial: trial.metrics[objective["primary_metric"]])
        return {name: job.uri_of(name, each) for name, each in job.body.get("outputs", {}).items()}
