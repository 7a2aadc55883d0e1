"""Makes an endpoint serve the champion. It starts from what is there, so a rerun repairs a crash."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from filelock import FileLock, Timeout

from retrainer.core.base.events import Note, Output, emit
from retrainer.core.base.hashing import digest
from retrainer.core.errors import ChampionChangedError, RetrainerError, TransientError, UsageError
from retrainer.core.records import Deployed, Deployment, Endpoint, ModelVersion, Run, Serving
from retrainer.core.registry.rollback import follow_alias
from retrainer.core.registry.rollout_failures import record_rollout, record_rollout_failure
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.deploy import KINDS, Kind
from retrainer.core.workspace.endpoints import Endpoints
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import claim_home, home_beside

# Stands for the code that a deployment runs, so that an upgrade alone replaces none.
# Raise it when a deployment that exists would answer differently from a new one.
REVISION = 1
# How soon a rollout that is holding a step gives way to a new champion.
LOOK_SECONDS = 10.0


def deploy(workspace: Workspace, spec: Spec, run: Run, kinds: Sequence[Kind] | None = None) -> Deployed:
    follow_alias(workspace, spec.name)
    served = {}
    for kind in spec.deploy.kinds if kinds is None else kinds:
        with _alone(spec, kind, spec.deploy.name_of(kind, spec.name)):
            while kind not in served:
                with suppress(ChampionChangedError):
                    served[kind] = _Rollout(workspace, spec, kind, run).carry_out()
    if served and len(served) == len(spec.deploy.kinds) and any(each.changed for each in served.values()):
        record_rollout(workspace.store, spec.name, max(each.version for each in served.values()))
    return Deployed(**served)


def running_endpoints(workspace: Workspace, spec: Spec) -> list[Kind]:
    """The spec's endpoints that are up."""
    found = {k: endpoints_of(workspace, k).get(spec.deploy.name_of(k, spec.name)) for k in spec.deploy.kinds}
    return [k for k, each in found.items() if each and any(one.version for one in each.deployments)]


def in_service(workspace: Workspace, spec: Spec, champion: ModelVersion) -> ModelVersion:
    """The version that scores files: the online endpoint's, until a rollout has brought the champion in.

    A person's rollback counts at once, since the version that is served is the one that they reject.
    """
    if spec.deploy.online is None or (champion.lineage and champion.lineage.restores):
        return champion
    endpoint = workspace.online.get(spec.deploy.name_of("online", spec.name))
    ours = (
        [each for each in endpoint.deployments if each.traffic]
        if endpoint and endpoint.owner in ("", spec.name)
        else []
    )
    served = max(ours, key=lambda each: each.traffic).version if ours else None
    if served in (None, champion.version):
        return champion
    return next((each for each in workspace.models.versions(spec.name) if each.version == served), champion)


def take_down(workspace: Workspace, spec: Spec) -> list[str]:
    """Returns the endpoints' names. Of a kind that has left the spec, all that it made are stopped."""
    stopped = []
    for kind in KINDS:
        made = endpoints_of(workspace, kind).made_by(spec.name)
        named = [spec.deploy.name_of(kind, spec.name)] if kind in spec.deploy.kinds else made
        stopped += [name for name in named if _take_down(endpoints_of(workspace, kind), spec, kind, name)]
        for name in sorted({*made} - {*named}):
            emit(
                Note(
                    f"{name} is still up. To stop it: retrainer deploy --stop --set deploy.{kind}.name={name}"
                )
            )
    return stopped


def _take_down(endpoints: Endpoints, spec: Spec, kind: Kind, name: str) -> bool:
    """Removes only what retrainer made. False if there was nothing."""
    with _alone(spec, kind, name):
        if (endpoint := endpoints.get(name)) is None:
            return False
        _check_owner(endpoint, spec)
        ours = [each.name for each in endpoint.deployments if each.version]
        if endpoint.owner and len(ours) == len(endpoint.deployments):
            endpoints.delete(name)
            return True
        theirs = {each: share for each, share in endpoint.traffic.items() if each not in ours}
        if theirs != endpoint.traffic:
            endpoints.route(name, shift_traffic(theirs, "", 0))
        for each in ours:
            endpoints.remove(name, each)
        emit(Note(f"The endpoint {name} stays, since retrainer did not make all of it."))
        return bool(ours)


def endpoints_of(workspace: Workspace, kind: Kind) -> Endpoints:
    return workspace.online if kind == "online" else workspace.batch


def deployment_name(endpoints: Endpoints, spec: Spec, model: ModelVersion) -> str:
    entry = model.lineage.entry if model.lineage else ""
    return f"v{model.version}-{digest([REVISION, entry, endpoints.settings(spec)])[:8]}"


class _Rollout:
    def __init__(self, workspace: Workspace, spec: Spec, kind: Kind, run: Run) -> None:
        self._workspace, self._spec, self._run = workspace, spec, run
        self._online = spec.deploy.online if kind == "online" else None
        self._endpoints, self._name = endpoints_of(workspace, kind), spec.deploy.name_of(kind, spec.name)
        self._model = self._wanted()
        self._new = deployment_name(self._endpoints, spec, self._model)
        self._traffic: dict[str, int] = {}

    def carry_out(self) -> Serving:
        if found := self._endpoints.get(self._name):
            _check_owner(found, self._spec)
        endpoint = self._endpoints.ensure(self._spec, self._name)
        self._traffic, present = endpoint.traffic, endpoint.deployment(self._new)
        ready = present is not None and present.state == "ready"
        old = [each for each in endpoint.deployments if each.name != self._new]
        if changed := not (ready and self._traffic == {self._new: 100}):
            if not ready:
                self._undo_unfinished(old)
            # First, since the new one may need their quota.
            idle = [each for each in old if each.version and each.name not in self._traffic]
            self._retire([each.name for each in idle])
            # One that Azure calls failed may still be answering, so it is repaired where it is.
            if present and not ready and not self._is_alone():
                self._withdraw()
            self._bring_in(ready=ready)
            old = [each for each in old if each not in idle]
        self._retire([each.name for each in old if each.version])
        for each in old:
            if not each.version and self._online:
                emit(Note(f"{self._name} also has the deployment {each.name}, which may cost money."))
        return Serving(
            name=self._name,
            url=endpoint.url,
            version=self._model.version,
            deployment=self._new,
            changed=changed,
        )

    def _undo_unfinished(self, old: Sequence[Deployment]) -> None:
        """A version that was replaced in mid-rollout, as by a rollback, loses its traffic at once."""
        latest = max((each for each in old if each.traffic), key=lambda each: each.version or 0, default=None)
        if latest and latest.version and len(self._traffic.keys() - {self._new}) > 1:
            self._check_champion()
            self._shift(latest.name, 0)

    def _is_alone(self) -> bool:
        return self._traffic == {self._new: 100}

    def _bring_in(self, *, ready: bool) -> None:
        check, lineage = self._checker(), self._model.lineage
        # A rollback is in a hurry, and its model has served before.
        steps = self._online.traffic_steps if self._online and lineage and not lineage.restores else ()
        with self._withdrawing_on_failure():
            if not ready:
                self._say(f"creating {self._new} for version {self._model.version}, with no traffic.")
                self._endpoints.add(self._spec, self._name, self._new, self._model)
            check()
        for share in steps_left(self._traffic, self._new, steps):
            self._route(share)
            self._hold()
            with self._withdrawing_on_failure():
                check()
        self._route(100)

    def _checker(self) -> Callable[[], None]:
        if self._online is None:
            return lambda: None
        # Imported here because pandas is slow to load.
        from retrainer.core.deploying.verification import sample_for, verify_deployment

        assert self._model.lineage is not None
        sample = sample_for(self._workspace, self._spec, self._model.lineage, self._run)
        return partial(
            verify_deployment, self._workspace.online, self._name, self._new, sample, self._online.tolerance
        )

    @contextmanager
    def _withdrawing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except TransientError:
            # It may yet become ready, and the next try takes it from there.
            raise
        except RetrainerError as error:
            log = error.log
            with suppress(RetrainerError):
                log = log or (self._workspace.online.log(self._name, self._new) if self._online else "")
            if self._is_alone():
                state = "It keeps the traffic, since nothing else could take it."
            else:
                self._withdraw()
                state = "What served before still does." if self._traffic else "Nothing is serving."
            cause = f"Version {self._model.version} was not put into service on {self._name}. {error.cause}"
            with suppress(RetrainerError, OSError):
                record_rollout_failure(self._workspace.store, self._spec.name, self._model.version, cause)
            raise (UsageError if isinstance(error, UsageError) else RetrainerError)(
                cause,
                f"{state} {error.remedy or 'Fix the cause and run `retrainer deploy`.'}",
                log,
            ) from None

    def _withdraw(self) -> None:
        if self._new in self._traffic:
            self._shift(self._new, 0)
        self._endpoints.remove(self._name, self._new)

    def _route(self, share: int) -> None:
        self._check_champion()
        self._shift(self._new, share)
        self._say(f"version {self._model.version} has {share}% of the traffic.")

    def _shift(self, deployment: str, share: int) -> None:
        if (wanted := shift_traffic(self._traffic, deployment, share)) != self._traffic:
            self._endpoints.route(self._name, wanted)
            self._traffic = wanted

    def _hold(self) -> None:
        assert self._online is not None
        until = time.monotonic() + self._online.step_seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, LOOK_SECONDS))
            self._check_champion()

    def _retire(self, deployments: Sequence[str]) -> None:
        for each in deployments:
            self._check_champion()
            self._endpoints.remove(self._name, each)
            self._say(f"{each} is removed.")

    def _wanted(self) -> ModelVersion:
        champion = _champion(self._workspace, self._spec)
        return champion if self._online else in_service(self._workspace, self._spec, champion)

    def _check_champion(self) -> None:
        """Another machine may be rolling out a later one."""
        if self._wanted().version != self._model.version:
            raise ChampionChangedError(f"Another run has registered a version of {self._spec.name}.")

    def _say(self, text: str) -> None:
        emit(Output(f"{self._name}: {text}"))


def _champion(workspace: Workspace, spec: Spec) -> ModelVersion:
    if not (versions := workspace.models.versions(spec.name)):
        raise UsageError(f"{spec.name} has no registered model yet.", "Train one with `retrainer run`.")
    if (champion := versions[-1]).lineage is None or champion.lineage.data.task is None:
        raise UsageError(
            f"Version {champion.version} did not come from a run on a table, so what it takes is unknown.",
            "Train one with `retrainer run`, or go back with `retrainer model rollback`.",
        )
    return champion


def _check_owner(endpoint: Endpoint, spec: Spec) -> None:
    if endpoint.owner not in ("", spec.name):
        raise UsageError(
            f"The endpoint {endpoint.name} serves {endpoint.owner}, not {spec.name}.",
            "Give this one another name.",
        )


@contextmanager
def _alone(spec: Spec, kind: Kind, name: str) -> Iterator[None]:
    """Among the processes of this machine."""
    claim_home(home := home_beside(spec.file))
    (home / "locks").mkdir(exist_ok=True)
    lock = FileLock(home / "locks" / f"{kind}-{name}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        emit(Note(f"Waiting for another process that is changing {name}."))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def shift_traffic(traffic: Mapping[str, int], to: str, share: int) -> dict[str, int]:
    """`to` gets its share, and the others divide the rest as they stand now."""
    others = {name: each for name, each in traffic.items() if name != to and each}
    if not others:
        return {to: 100} if share else {}
    exact = {name: each * (100 - share) / sum(others.values()) for name, each in others.items()}
    whole = {name: int(each) for name, each in exact.items()}
    spare = 100 - share - sum(whole.values())
    for name in sorted(whole, key=lambda name: (whole[name] - exact[name], name))[:spare]:
        whole[name] += 1
    return {name: each for name, each in (whole | {to: share}).items() if each}


def steps_left(traffic: Mapping[str, int], to: str, steps: Sequence[int]) -> list[int]:
    """The shares to hold before all of it. There are none if nothing else serves."""
    if not traffic.keys() - {to}:
        return []
    return [share for share in steps if traffic.get(to, 0) <= share < 100]
