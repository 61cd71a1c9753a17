"""Composes configs with Hydra from what the user typed, and explains what was misspelt."""

import itertools
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, ValueType
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from urbanbench.benchmark.errors import UserError, message_of, unknown_name
from urbanbench.benchmark.system.mappings import flatten

Config = dict[str, Any]

# Keys whose values are taken exactly as typed, and not parsed by Hydra. These are matched by their last word.
TEXT_KEYS = {
    "root",
    "path",
    "reference",
    "results",
    "cache_dir",
    "tracking_uri",
    "model",
    "input",
    "output",
    "predictions",
    "name",
    "title",
    "label",
    "sfm",
    "pmvs",
    "cmpmvs",
    "source",
    "cameras",
    "crs",
    "osm",
    "footprints",
    "footprint_layer",
    "footprint_id",
    "outlines",
    "lidar",
    "wireframes",
}
# The same, matched by the whole dotted key.
WHOLE_TEXT_KEYS = {
    "images",
    "poses",
    "ray",
    "length.photo",
    "dataset.labels",
    "experiment.labels",
    "experiment.workspace",
    "experiment.report.metric",
}
PATH_LIST_KEYS = {"train", "test"}  # text too, or a list of texts in brackets
SAVED_MODEL_METHOD = "_saved"
MAX_JOBS = 100_000
ALREADY_QUOTED = re.compile(r"""null|'.*'|".*"|\[\s*['"].*\]""")  # values that go to Hydra's grammar as they are
VALID_KEY = re.compile(r"\+{0,2}[\w./@]+")

PLUGIN_ENTRY_POINTS = "urbanbench.configs"  # by which installed packages add their own configs
UNMEASURED = re.compile(r"(results|cache|cache_dir|resume|tracking|tracking_uri)=")  # overrides that change no result
EXPERIMENT_OVERRIDE = re.compile(r"\+*experiment[.=]")
REPORT_OVERRIDE = re.compile(r"\+*experiment\.(name=|report[.=])")  # they change no job
METHOD_OVERRIDE = re.compile(r"\+*(method[./@]|class_map[.=]|task\.|rules[.=](?!none)|splitter[.=](?!semantic))")
METHOD_PREFIX = re.compile(r"^(method[./@])+")
FAILED_OVERRIDE = re.compile(r"(?:In '.*?': )?Could not override '(.*?)'")  # in Hydra's error message


def quoted(text: str) -> str:
    """Quote text so that neither Hydra's grammar nor OmegaConf's interpolation will touch it."""
    escaped = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(escaped, Quote.single).with_quotes()


def choices(override: str, multirun: bool) -> list[str]:
    """The overrides, in Hydra's grammar, that one typed argument stands for: several if it is a sweep."""
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise UserError(f"expected KEY=VALUE, not '{override}'")
    if not equals or ALREADY_QUOTED.fullmatch(value):
        return _expand_by_grammar(override, multirun)

    last_word = key.lstrip("+").rpartition(".")[2]
    if last_word in PATH_LIST_KEYS and re.fullmatch(r"\[.*\]", value):
        return [f"{key}={_quote_list(value)}"]
    if last_word in TEXT_KEYS | PATH_LIST_KEYS or key in WHOLE_TEXT_KEYS:
        is_sweep = multirun and _lists_existing_paths(value)
        texts = value.split(",") if is_sweep else [value]
        return [f"{key}={quoted(text)}" for text in texts]
    return _expand_by_grammar(override, multirun)


def _quote_list(value: str) -> str:
    """`[a, b]` becomes `['a','b']`."""
    items = [item.strip() for item in value[1:-1].split(",")]
    quoted_items = [quoted(item) for item in items if item]
    return f"[{','.join(quoted_items)}]"


def _lists_existing_paths(value: str) -> bool:
    """A comma may be part of a name, so it separates paths only if each of them exists and the whole does not."""
    if Path(value).exists():
        return False
    return all(part and Path(part).expanduser().exists() for part in value.split(","))


def _expand_by_grammar(override: str, multirun: bool) -> list[str]:
    """Let Hydra parse the override. A value that it cannot parse is taken as text."""
    key, _, value = override.partition("=")
    try:
        (parsed,) = OverridesParser.create().parse_overrides([override])
    except HydraException:
        if not VALID_KEY.fullmatch(key):
            raise UserError(f"cannot read the key of '{override}'") from None
        return [f"{key}={quoted(value)}"]
    if not parsed.is_sweep_override():
        return [override]
    if not multirun:
        raise UserError(
            f"{override} lists several values: add -m to run them all, or write '{key}=[{value}]' for a list"
        )
    if not parsed.is_discrete_sweep() or parsed.value_type == ValueType.GLOB_CHOICE_SWEEP:
        raise UserError(f"{override}: a sweep is a list such as a,b,c or a range(...)")
    values = itertools.islice(parsed.sweep_string_iterator(), MAX_JOBS + 1)
    return [f"{key}={item}" for item in values]


def expand_sweep(arguments: Sequence[str], multirun: bool) -> list[tuple[str, ...]]:
    """The overrides of each job: every combination of the arguments' choices."""
    options = [choices(argument, multirun) for argument in arguments]
    product = itertools.product(*options)
    combinations = list(itertools.islice(product, MAX_JOBS + 1))
    if len(combinations) > MAX_JOBS:
        raise UserError(f"a sweep may have at most {MAX_JOBS:,} jobs")
    return combinations


def key_of(override: str) -> str:
    """Without the `+` that adds a key."""
    return override.partition("=")[0].lstrip("+")


class Composer:
    """Composes configs from ours, from those in the user's `config_dir`, and from those of installed plug-ins."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self._has_config_dir = config_dir is not None
        locations = []
        if config_dir is not None:
            if not config_dir.is_dir():
                raise UserError(f"{config_dir}: no such folder")
            locations.append(f"file://{config_dir.resolve()}")
        for entry_point in entry_points(group=PLUGIN_ENTRY_POINTS):
            locations.append(f"pkg://{entry_point.module}")

        self._search_overrides = []
        if locations:
            listing = ",".join(quoted(location) for location in locations)
            self._search_overrides.append(f"hydra.searchpath=[{listing}]")
        self._search_path = ConfigSearchPathImpl()
        for location in ["pkg://urbanbench.conf", *locations]:
            self._search_path.append("urbanbench", location)

    def jobs(self, arguments: Sequence[str], multirun: bool) -> list[Config]:
        """A checked config for every job of a sweep: each of the experiment's jobs, for each combination typed."""
        unique_configs = {}
        for typed in expand_sweep(arguments, multirun):
            for planned in self._experiment_jobs(typed):
                config = self.compose("run", [*planned, *typed])  # what the user typed comes last, and so wins
                # Different overrides may come to the same job.
                key = repr(config | {"changes": None, "command": None})
                unique_configs[key] = config
        return list(unique_configs.values())

    def _experiment_jobs(self, typed: Sequence[str]) -> list[tuple[str, ...]]:
        """The overrides of each job of the chosen experiment. Without one, there is one job with no overrides."""
        selection = [override for override in typed if EXPERIMENT_OVERRIDE.match(override)]
        if not selection:
            return [()]
        experiment = self.compose("run", selection).get("experiment", {})
        if not experiment.get("jobs"):
            return [()]
        # What the user typed replaces the experiment's own values, and a saved model its methods.
        replaced = {override.partition("=")[0] for override in [*typed, *_implied_overrides(typed)]}
        jobs = []
        for line in experiment["jobs"]:
            words = [word for word in shlex.split(line) if word.partition("=")[0] not in replaced]
            jobs += expand_sweep(words, multirun=True)
        return list(dict.fromkeys(jobs))

    def compose(self, command: str, overrides: Sequence[str]) -> Config:
        """The config of a command, such as `run`, as plain data."""
        implied = _implied_overrides(overrides) if command == "run" else []
        with own_hydra():
            try:
                config = self._compose(command, [*implied, *overrides])
            except MissingConfigException as error:
                missing_file = error.missing_cfg_file or ""
                group, _, name = missing_file.rpartition("/")
                options = error.options or self._options(group)
                raise unknown_name(group or "config", name, options) from None
            except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
                raise self._explain(error, command, overrides) from None
        if command in ("run", "score"):
            config["command"] = self._rerun_command(command, overrides)
        if config.get("method"):
            config["changes"] = _method_changes(overrides)
        return config

    def _rerun_command(self, command: str, overrides: Sequence[str]) -> list[str]:
        """The command line that runs this one job again."""
        last_by_key = {}
        for override in overrides:
            if not UNMEASURED.match(override) and not REPORT_OVERRIDE.match(override):
                last_by_key[key_of(override)] = override
        if any(key.startswith("experiment.") for key in last_by_key):
            last_by_key["experiment.jobs"] = "experiment.jobs=null"  # the experiment's settings, without its other jobs
        else:
            last_by_key.pop("experiment", None)
        words = ["urbanbench", command]
        if self._has_config_dir:
            words += ["--config-dir", "DIR"]  # a record holds no paths
        return words + list(last_by_key.values())

    def groups(self) -> dict[str, dict[str, str]]:
        """Every option of every config group, with its `about` line."""
        groups: dict[str, dict[str, str]] = {}
        with own_hydra():
            repository = self._repository()
            for group in self._group_names():
                groups[group] = {}
                for name in self._options(group):
                    option = repository.load_config(f"{group}/{name}.yaml")
                    groups[group][name] = str(option.config.get("about", ""))
        return groups

    def task_configs(self) -> list[Config]:
        """The config of every task, the user's own too."""
        with own_hydra():
            names = self._options("task")
        configs = [self.compose("run", [f"task={name}"]) for name in names]
        return [config["task"] for config in configs]

    def _compose(self, command: str, overrides: Sequence[str]) -> Any:
        config = compose(command, [*self._search_overrides, *overrides])
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)

    def _repository(self) -> Any:
        return ConfigRepository(self._search_path)

    def _options(self, group: str, kind: ObjectType = ObjectType.CONFIG) -> list[str]:
        names = self._repository().get_group_options(group, kind)
        visible = [name for name in names if not name.startswith(("_", "."))]
        return sorted(name for name in visible if name != "hydra")

    def _group_names(self, parent: str = "") -> Iterator[str]:
        for name in self._options(parent.rstrip("/"), ObjectType.GROUP):
            yield parent + name
            yield from self._group_names(f"{parent}{name}/")

    def _explain(self, error: Exception, command: str, overrides: Sequence[str]) -> UserError:
        """Hydra's error in one line, with the near matches of a misspelt key."""
        message = message_of(error)
        failed_override = FAILED_OVERRIDE.match(message)
        if not failed_override:
            return UserError(message)
        key = failed_override[1]
        groups = list(self._group_names())
        if key in groups:
            return UserError(f"{key} is not part of this config: write +{key}=... to add it")

        # Which keys there are depends on the options that were selected.
        selections = [override for override in overrides if key_of(override) in groups]
        all_keys = flatten(self._compose(command, selections))
        settable_keys = [name for name in all_keys if not name.endswith(("_", ".about"))]
        message = str(unknown_name("key", key, settable_keys + groups))
        if key.startswith("method.classifier."):
            message += f" To pass a further argument, write +{key}=..."
        return UserError(message)


def _implied_overrides(overrides: Sequence[str]) -> list[str]:
    """`model=` stands in for a method."""
    value_of = {key_of(override): override.partition("=")[2] for override in overrides}
    if value_of.get("model", "null") == "null":
        return []
    if "method" in value_of:
        raise UserError("give model= or method=, not both: a saved model has its method already")
    return [f"method={SAVED_MODEL_METHOD}"]


def _method_changes(overrides: Sequence[str]) -> list[str]:
    """What tells this variant from the method as shipped, unless the user has given it a name of its own."""
    changes = [override.lstrip("+") for override in overrides if METHOD_OVERRIDE.match(override)]
    if any(change.startswith("method.name=") for change in changes):
        return []
    return [METHOD_PREFIX.sub("", change) for change in changes]


@contextmanager
def own_hydra() -> Iterator[None]:
    """Set up Hydra's global state for our configs. The caller's, if it uses Hydra too, is put back afterwards."""
    instance = GlobalHydra.instance()
    callers_hydra = instance.hydra
    instance.hydra = None
    try:
        with warnings.catch_warnings(), initialize_config_module("urbanbench.conf", version_base="1.3"):
            warnings.simplefilter("ignore")
            yield
    finally:
        GlobalHydra.instance().hydra = callers_hydra
