"""The queue of `serve`, on a real Prefect server."""

from retrainer.deployments.flow_kinds import DECIDING
from retrainer.deployments.registration import register
from retrainer.deployments.serve.dispatcher import Dispatcher, Tended
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import ServedSpec
from tests.project import Project


def test_runs_wait_their_turn_and_a_decision_does_not_wait_behind_them(tmp_path, deploy):
    here = [deploy(Project(tmp_path / name, name=name)) for name in ("first", "second", "third", "idle")]
    client = here[0].client
    deciding = ServedSpec(here[2].project.spec(), client, register, None, DECIDING)
    tended = [*(Tended(each.served, each.runner) for each in here), Tended(deciding, Runner(deciding))]
    dispatcher = Dispatcher(tended, {"local": 2, "remote": 1, "decisions": 1})
    for each in (here[1], here[0], here[2]):
        each.trigger()
    client.create_flow_run_from_deployment(
        deciding.deployment.id, parameters={"action": "roll back", "your_name": "on call"}
    )

    for _ in range(2):
        dispatcher.look()
        turns = [(each.runner.has_a_turn, each.wake.is_set()) for each in tended]
        assert turns == [(has, has) for has in (True, True, False, False, True)]

    client.delete_flow_run(here[1].runs()[0].id)
    here[1].runner.start_next()
    dispatcher.look()
    assert [each.runner.has_a_turn for each in tended] == [True, False, True, False, True]

    here[0].runner.give_way()
    here[3].trigger()
    dispatcher.look()
    assert [each.runner.has_a_turn for each in tended] == [False, False, True, True, True]
    client.delete_deployment(deciding.deployment.id)
