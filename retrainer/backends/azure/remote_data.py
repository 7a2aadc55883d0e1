"""Data that lives in Azure. It is known by its files' sizes and etags, and a job reads and splits it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from urllib.parse import unquote

from azure.storage.blob import BlobProperties

from retrainer.backends.azure.assets.data import Datasets
from retrainer.backends.azure.client.blobs import Blobs, NotBlobStorageError
from retrainer.backends.azure.client.errors import ForbiddenError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.storage_format import parts_of_job
from retrainer.core.base.events import Note, emit
from retrainer.core.base.hashing import digest
from retrainer.core.data.preparation import (
    champions_preparation,
    dataset_from,
    options_for,
    preparation_of,
    task_for,
    version_of_table,
)
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.fingerprint import work_name
from retrainer.core.jobs.kinds.prepare import preparing_parts, preparing_request
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Asset, Dataset, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.spec.references import DatastorePath, asset_reference, datastore_path
from retrainer.core.workspace.listing import Listing, Stamp, join_listings
from retrainer.programs.common.files import SUMMARY_FILE
from retrainer.programs.dataset.column_roles import Hints, Options, SplitChoice, assign_roles
from retrainer.programs.images.files import is_image
from retrainer.programs.reader.parts import parts_among
from retrainer.programs.reader.table_formats import METADATA, may_be_in_a_table, newest_commit, refuse_tables


class NoDataError(UsageError):
    pass


@dataclass(frozen=True)
class Source:
    """Data as it is at one moment. `uri` never says @latest."""

    uri: str
    is_folder: bool
    version: str
    note: str = ""
    holdout: "Source | None" = None
    # Empty where they cannot be listed.
    files: Listing = field(default_factory=dict)

    @property
    def holdout_version(self) -> str | None:
        return self.holdout.version if self.holdout else None

    @property
    def asset(self) -> Asset:
        return Asset(kind="folder" if self.is_folder else "file", id=self.uri)


def _may_hold_pictures(spec: Spec, source: Source) -> bool:
    """Only a job can look into a zip, or into a folder that cannot be listed."""
    unseen = source.uri.lower().endswith(".zip") or (not source.files and spec.train.model_name is not None)
    return unseen or "image" in spec.data.types.values() or any(map(is_image, source.files))


def _as_read(options: Options, images: Sequence[str] | None, holdout: str | None) -> Options:
    """A job that finds pictures reads its own snapshot of the data."""
    if not images:
        return options
    from retrainer.programs.images.snapshot import snapshot_options

    return snapshot_options(options, images, holdout)


class RemoteData:
    def __init__(self, session: Session, rival_cutoffs: Sequence[float] = ()) -> None:
        self._rival_cutoffs = rival_cutoffs
        self._session, self._blobs = session, Blobs(session)
        self._datasets, self._jobs = Datasets(session), AzureJobs(session)

    def ensure(self, context: RunContext, champion: ModelVersion | None) -> Dataset:
        source = self._sources(spec := context.spec)
        if source.note:
            emit(Note(source.note))
        dataset = self._known(spec, champion, source)
        if dataset is None:
            assets = {"data": source.asset} | ({"holdout": source.holdout.asset} if source.holdout else {})
            if _may_hold_pictures(spec, source):
                assets["images"] = Asset(kind="images", id=spec.name)
            options, files = (
                self._options(spec, champion, source),
                list(source.files) if source.is_folder else None,
            )
            work = run_job(context, preparing_request(context, source.version, options, assets, files))
            if self._has_changed(source):
                raise TransientError(
                    f"{source.uri} changed while it was being read.", "Run again once it is written."
                )
            dataset = self._prepared_by(work.job.name, spec, champion, source, reused=work.reused)
            dataset = dataset.model_copy(update={"job_seconds": work.job.seconds or 0})
        return self._datasets.register(spec, dataset)

    def preview(self, spec: Spec, champion: ModelVersion | None) -> Dataset | None:
        return self._known(spec, champion, self._sources(spec))

    def listing(self, spec: Spec) -> Listing:
        def files(uri: object, *, whole: bool = False) -> Listing:
            try:
                source = self.resolve(str(uri), whole=whole)
            except NoDataError:
                return {}
            return source.files or {"": Stamp(source.version)}

        data = files(spec.data.path, whole=spec.data.target is None)
        return join_listings(data, files(spec.split.path) if spec.split.path else None)

    def _has_changed(self, source: Source) -> bool:
        """A new file or commit is no change, since the job was told which ones to read."""
        if source.holdout and self.resolve(source.holdout.uri).version != source.holdout.version:
            return True
        if newest_commit(source.files):
            return False
        return not source.files.items() <= self.resolve(source.uri).files.items()

    def _sources(self, spec: Spec) -> Source:
        holdout = self.resolve(str(spec.split.path)) if spec.split.path else None
        return replace(self.resolve(str(spec.data.path)), holdout=holdout)

    def resolve(self, uri: str, *, whole: bool = False) -> Source:
        if path := datastore_path(uri):
            if not self._is_here(path):
                raise UsageError(
                    f"data.path is in the workspace {path.workspace}, not this one.", "Check the path."
                )
            return self._listed(replace(path, workspace=None), whole)
        reference = asset_reference(uri)
        assert reference is not None
        asset = self._datasets.find(reference)
        if asset is None:
            raise NoDataError(
                f"The workspace has no data asset {reference}.", "Studio's Data page lists them."
            )
        if asset.type not in ("uri_file", "uri_folder"):
            raise UsageError(
                f"{reference} is of type {asset.type}.", "Register its files as a uri_file or uri_folder."
            )
        exact, is_folder = str(replace(reference, version=asset.version)), asset.type == "uri_folder"
        # A version is only a pointer, and the files that it points to can be overwritten.
        if (path := datastore_path(str(asset.path))) and self._is_here(path):
            try:
                return replace(self._listed(path, whole), uri=exact, is_folder=is_folder)
            except (ForbiddenError, NotBlobStorageError):
                pass
        note = (
            f"The files of {exact} cannot be listed, so only a new version of the asset counts as new data."
        )
        return Source(exact, is_folder, digest(exact), note)

    def _listed(self, path: DatastorePath, whole: bool) -> Source:
        for place in dict.fromkeys((path, replace(path, path=unquote(path.path)))):
            file = self._blobs.properties(place) if place.path and not place.path.endswith("/") else None
            found = {"": file} if file else self._parts_in(place, whole)
            if found:
                seen = {blob.name: [blob.size, blob.etag.strip('"')] for blob in found.values()}
                files = {
                    name: Stamp(digest([blob.name, seen[blob.name]]), written=blob.last_modified.timestamp())
                    for name, blob in found.items()
                }
                uri = str(place if file else place / "")
                stamps = [place.datastore, seen]
                version = digest(stamps) if whole else version_of_table(found, stamps)
                return Source(uri, file is None, version, files=files)
        raise NoDataError(
            f"There is no data at {path}.", "Check the path. It names a file or a folder, not a pattern."
        )

    def _parts_in(self, folder: DatastorePath, whole: bool) -> dict[str, BlobProperties]:
        blobs = self._blobs.under(folder)
        if not whole and (commit := newest_commit(blobs)):
            return {commit: blobs[commit]}
        for above in PurePosixPath(folder.path).parents if not whole and may_be_in_a_table(blobs) else ():
            table = replace(folder, path="/".join(above.parts))
            names = [
                f"{each}/{name}" for each, _ in METADATA.values() for name in self._blobs.under(table / each)
            ]
            refuse_tables(table, names, around=True)
        return {name: blobs[name] for name in parts_among(str(folder).rstrip("/"), blobs, whole=whole)}

    def _is_here(self, path: DatastorePath) -> bool:
        return path.workspace is None or path.workspace.lower() == self._session.login.workspace_name.lower()

    def _options(self, spec: Spec, champion: ModelVersion | None, source: Source) -> Options:
        return options_for(spec, champion, source.holdout_version, self._rival_cutoffs)

    def _known(self, spec: Spec, champion: ModelVersion | None, source: Source) -> Dataset | None:
        """The dataset, if a job has prepared it already.

        The champion's comes first: a first model changes the options, though not what they lead to.
        """
        options = self._options(spec, champion, source)
        then = champion.lineage.data if champion and champion.lineage else None
        read = _as_read(options, then.images, then.preparation.rule.holdout) if then else options
        same = champions_preparation(champion, source.version, lambda names: assign_roles(names, read), read)
        if found := self._datasets.stored(spec, source.version, same, task_for(spec, champion), source.uri):
            return found
        name, attempt = work_name(spec.name, "prepare", preparing_parts(source.version, options)), 1
        while job := self._jobs.get(f"{name}-{attempt}"):
            if job.status == "completed":
                return self._prepared_by(job.name, spec, champion, source, reused=True)
            attempt += 1
        return None

    def _prepared_by(
        self, job: str, spec: Spec, champion: ModelVersion | None, source: Source, *, reused: bool
    ) -> Dataset:
        folder = parts_of_job(spec.name, job)
        summary = json.loads(self._blobs.read_own(folder / SUMMARY_FILE))
        if "refused" in summary:
            raise UsageError(*summary["refused"])
        options = _as_read(
            self._options(spec, champion, source), summary.get("images"), summary.get("holdout")
        )
        roles = assign_roles(summary["columns"], options, lambda: Hints(**summary["hints"]))
        preparation = preparation_of(roles, options, SplitChoice(**summary["choice"]))
        where = {"reused": reused, "source": source.uri, "uri": str(folder), "job": job}
        return dataset_from(summary, source.version, preparation, task_for(spec, champion), **where)
