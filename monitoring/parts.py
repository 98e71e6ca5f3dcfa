"""What dashboards are made of, in Grafana's own builders."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

SOURCE = models.DataSourceRef("prometheus", "${source}")
TAG = "hedgerow"
DASHED = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})

Panel = timeseries.Panel | bargauge.Panel


def board(
    name: str, title: str, choices: Sequence[dashboard.QueryVariable], panels: Sequence[Panel]
) -> models.Dashboard:
    """Two panels to a row, under menus for the data source and for each choice."""
    others = dashboard.DashboardLink("Hedgerow").type(models.DashboardLinkType.DASHBOARDS)
    builder = (
        dashboard.Dashboard(f"Hedgerow: {title}")
        .uid(f"hedgerow-{name}")
        .tags([TAG])
        .link(others.tags([TAG]).keep_time(True))
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("source").type("prometheus"))
    )
    for each in choices:
        builder.with_variable(each)
    for number, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(number).datasource(SOURCE).span(12).height(9))
    return builder.build()


def choice(label: str, series: str) -> dashboard.QueryVariable:
    """A menu of the values that these series have for the label, as the variable of that name."""
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def lines(title: str, about: str, queries: Mapping[str, str], unit: str = "") -> timeseries.Panel:
    """A plot against time. `queries` maps each legend to its PromQL."""
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .unit(unit or "short")
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .targets([target.range() for target in _targets(queries)])
    )


def shares(title: str, about: str, queries: Mapping[str, str]) -> bargauge.Panel:
    """A bar from 0 to 100% for the latest value of each series."""
    return (
        bargauge.Panel()
        .title(title)
        .description(about)
        .unit("percentunit")
        .min(0)
        .max(1)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(styles.VizOrientation.HORIZONTAL)
        .targets([target.instant() for target in _targets(queries)])
    )


def _targets(queries: Mapping[str, str]) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(query).legend_format(legend)
        for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
    ]
