"""A testbed is one engine on one host with one CPU. No statistic combines two testbeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jumpswitch.analysis import intervals, names, pairing, speedup, verdicts
from jumpswitch.analysis.baselines import ConfigRelations, resolve_relations
from jumpswitch.analysis.pairing import CELL_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.definitions.configuration import DEFAULT_BASELINE
from jumpswitch.engines import get_engine_specs
from jumpswitch.store import REPLAYED, PrecisionInfo, RunInfo

__all__ = ["Testbed", "split"]

_KIND_ORDER = ("measured", "simulated", "estimated", "reported")


@dataclass(frozen=True, eq=False)
class Testbed:
    engine: str
    cpu: str
    host: str
    """Empty unless the engine is host-dependent and the run has several hosts."""
    samples: pd.DataFrame
    relations: ConfigRelations
    includes_layout: bool = False
    """Whether the repetitions vary the code's layout, so that no layout control is needed."""
    precision: PrecisionInfo | None = None
    """How repetitions were added, if any could be."""
    experiment: str | None = None
    """The experiment's name, or None if the samples came without their run.json."""
    labels: Mapping[str, str] = frozendict()
    """The label of each configuration in run.json."""

    @property
    def kind(self) -> str:
        """How the engine obtains its times, or "reported" if it is not installed."""
        spec = get_engine_specs().get(self.engine)
        return spec.kind if spec else "reported"

    @property
    def title(self) -> str:
        """The origin of the samples, which every table and figure states."""
        host_suffix = f", host {self.host}" if self.host else ""
        return f"{self.kind} by {self.engine} on {self.cpu}{host_suffix}"

    @cached_property
    def per_op(self) -> pd.DataFrame:
        """A row for each cell and scope, and a column for each metric, divided by `ops`."""
        totals = _pivot_metrics(self.samples[self.samples["time"].isna()], [*CELL_COLUMNS, "scope"])
        with_ops = totals[(totals["scope"] == "total") & (totals["ops"] > 0)]
        rows = totals.drop(columns="ops").merge(with_ops[[*CELL_COLUMNS, "ops"]], on=CELL_COLUMNS)
        metrics = rows.columns.difference([*CELL_COLUMNS, "scope", "ops"])
        rows[metrics] = rows[metrics].div(rows["ops"], axis="index")
        return rows.drop(columns="ops")

    @cached_property
    def time_series(self) -> pd.DataFrame:
        """A row for each interval of a time series, and a column for each metric."""
        has_time = self.samples["time"].notna() & (self.samples["scope"] == "total")
        rows = _pivot_metrics(self.samples[has_time], [*CELL_COLUMNS, "time"])
        return rows.sort_values("time", kind="stable")

    @cached_property
    def _log_times(self) -> pd.DataFrame:
        return speedup.select_log_times(self.per_op, "seconds", "total")

    @cached_property
    def timings(self) -> pd.DataFrame:
        return speedup.summarise_times(self._log_times)

    @cached_property
    def speedups(self) -> pd.DataFrame:
        """Each sample group's speedup over its baseline, with the columns of `over`."""
        return self.estimator.compute_speedups(self.pair_times())

    @cached_property
    def configs(self) -> list[str]:
        return list(self.samples["config"].unique())

    @cached_property
    def main_baseline(self) -> str:
        """DEFAULT_BASELINE if it is a baseline, or else the first that has no other baseline."""
        baselines = list(self.relations.baselines.values())
        if DEFAULT_BASELINE in baselines:
            return DEFAULT_BASELINE
        return next((name for name in baselines if self.get_baseline(name) == name), baselines[0])

    def get_label(self, config: str) -> str:
        return self.labels.get(config) or names.get_label(config)

    def get_baseline(self, config: str) -> str:
        return self.relations.baselines.get(config, config)

    def pair_times(
        self, baseline: str | None = None, metric: str = "seconds", scope: str = "total"
    ) -> pd.DataFrame:
        """Return each cell's log time beside that of `baseline`, by default its own baseline."""
        return self.pair_cells(speedup.select_log_times(self.per_op, metric, scope), baseline)

    def pair_cells(self, cells: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
        baselines = cells["config"].map(lambda config: baseline or self.get_baseline(config))
        return pairing.pair_cells(cells, baselines.astype(str), self.relations)

    def over(self, config: str) -> pd.DataFrame:
        """Return each sample group's `speedup` over `config`, as a fraction, and its `verdict`.

        `low` and `high` bound its 95% confidence interval, from `repetitions` pairs of cells. It
        includes the noise `floor`, if there is one. `noise` is true unless the verdict is faster
        or slower.
        """
        return self.estimator.compute_speedups(self.pair_times(config))

    @cached_property
    def estimator(self) -> speedup.SpeedupEstimator:
        cells = self._log_times
        controls = {} if self.includes_layout else self.relations.layout_controls
        originals = cells["config"].map(lambda config: controls.get(config, config)).astype(str)
        return speedup.SpeedupEstimator(
            intervals.SEQUENTIAL_CONFIDENCE if self.precision else intervals.CONFIDENCE,
            verdicts.get_margin(self.precision.half_width if self.precision else None),
            speedup.compute_noise_floors(pairing.pair_cells(cells, originals, self.relations)),
        )

    @cached_property
    def geometric_means(self) -> pd.DataFrame:
        return self.estimator.compute_geometric_means(self.pair_times())

    def counters(self, scope: str = "total") -> pd.DataFrame:
        """Return each sample group's means per operation, with a column for each metric."""
        rows = self.per_op[self.per_op["scope"] == scope].drop(columns=["repetition", "scope"])
        return (
            rows.groupby(SAMPLE_GROUP_COLUMNS, sort=False)
            .mean()
            .dropna(axis="columns", how="all")
            .reset_index()
        )


def split(samples: pd.DataFrame, info: RunInfo | None = None) -> list[Testbed]:
    """Return the testbeds of a run, the most reliable first: measured, simulated, estimated.

    Baselines are read from `info`. Without it they are inferred from the configurations' names.
    """
    finite = samples[np.isfinite(samples["value"].astype(float)) & (samples["metric"] != REPLAYED)]
    # A simulation gives the same results on any host.
    poolable = [name for name, spec in get_engine_specs().items() if not spec.is_host_dependent]
    is_per_host = ~finite["engine"].isin(poolable) & (samples["host"].nunique() > 1)
    hosts = finite["host"].where(is_per_host.to_numpy(), "").to_numpy()
    testbeds = [
        Testbed(
            str(engine),
            str(cpu),
            str(host),
            rows,
            resolve_relations(rows, info),
            _includes_layout(str(engine), info),
            info.precision
            if info and info.precision and engine in info.precision.engines
            else None,
            info.experiment if info else None,
            {config.name: config.label for config in info.configurations} if info else {},
        )
        for (engine, cpu, host), rows in finite.groupby(["engine", "cpu", hosts])
    ]
    return sorted(testbeds, key=lambda testbed: _KIND_ORDER.index(testbed.kind))


def _includes_layout(engine: str, info: RunInfo | None) -> bool:
    if info is None or info.layout == "linked":
        return False
    # Under any other engine, a comparison relinks its kernels for each repetition.
    spec = get_engine_specs().get(engine)
    return info.experiment == "compare" or bool(info.layout and spec and spec.varies_layout)


def _pivot_metrics(samples: pd.DataFrame, index: list[str]) -> pd.DataFrame:
    """Return a column for each metric, always including `ops` and `seconds`, in row order."""
    wide = samples.groupby([*index, "metric"])["value"].first().astype(float).unstack()
    wide = wide.reindex(
        columns=list(dict.fromkeys(["ops", "seconds", *samples["metric"].unique()]))
    )
    return samples[index].drop_duplicates().join(wide, on=index).reset_index(drop=True)
