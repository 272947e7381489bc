"""Keeps a tag's alerts: raised once, and closed by a recovery or by `accept`."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime

from nightbench.errors import InputError
from nightbench.judging.grouping import worst_first
from nightbench.redaction import scrub
from nightbench.schemas.verdicts import Alert, Judgement, Shift
from nightbench.store.alerts import changing_alerts
from nightbench.store.aliases import load_aliases
from nightbench.store.files import Store


def record(store: Store, judgement: Judgement) -> None:
    """Doing it twice changes nothing."""
    if not judgement.alerts and not judgement.recovered:
        return
    judgement = load_aliases(store).of_judgement(judgement)
    closings = {(shift.series, shift.first_run): shift for shift in judgement.recovered}

    def closed(shift: Shift) -> Shift:
        closing = closings.get((shift.series, shift.first_run))
        if not closing or shift.state != "open":
            return shift
        return shift.model_copy(update=closing.model_dump(include={"state", "closed_by", "closed_at"}))

    with changing_alerts(store, judgement.baseline) as alerts:
        alerts[:] = [_with_each(alert, closed) for alert in alerts]
        for alert in judgement.alerts:
            _add(alerts, alert, _not_yet_raised(alerts, alert))


def mark_told(store: Store, tag: str, ids: Collection[str]) -> None:
    if ids:
        with changing_alerts(store, tag) as alerts:
            alerts[:] = [each.model_copy(update={"is_told": True}) if each.id in ids else each for each in alerts]


def accept(store: Store, alert: Alert, reason: str, is_chosen: Callable[[Shift], bool]) -> tuple[Alert, list[Shift]]:
    """The alert as it is afterwards, and the shifts that this closed."""
    if not reason.strip():
        raise InputError("give a --reason: whoever meets this level later will want to know")
    closing = {"state": "accepted", "reason": scrub(reason.strip()), "closed_at": datetime.now(UTC)}
    with changing_alerts(store, alert.tag) as alerts:
        known = {(shift.series, shift.first_run) for each in alerts for shift in each.shifts}
        _add(alerts, alert, [each for each in alert.shifts if (each.series, each.first_run) not in known])
        at = next((at for at, each in enumerate(alerts) if each.id == alert.id), None)
        if at is None or not alerts[at].is_open:
            raise InputError(f"the alert {alert.id} is not open; `nightbench alerts` lists those that are")
        chosen = [shift for shift in alerts[at].shifts if shift.state == "open" and is_chosen(shift)]
        if not chosen:
            raise InputError(f"--only matches no open case of {alert.id}; `nightbench alerts {alert.id}` lists them")
        alerts[at] = _with_each(alerts[at], lambda each: each.model_copy(update=closing) if each in chosen else each)
        return alerts[at], chosen


def _with_each(alert: Alert, change: Callable[[Shift], Shift]) -> Alert:
    return alert.model_copy(update={"shifts": list(map(change, alert.shifts))})


def _not_yet_raised(alerts: list[Alert], new: Alert) -> list[Shift]:
    """A run that is resumed late must not raise again what a later one did."""
    known: dict[object, datetime] = {}
    for shift in (shift for each in alerts if each.verdict == new.verdict for shift in each.shifts):
        known[shift.series] = max(shift.time, known.get(shift.series, shift.time))
    return [each for each in new.shifts if each.series not in known or known[each.series] < each.time]


def _add(alerts: list[Alert], new: Alert, fresh: list[Shift]) -> None:
    if not fresh:
        return
    for at, each in enumerate(alerts):
        if each.id == new.id:  # more series turn out to have moved with it. If it was closed, that is news again
            joined = {"shifts": worst_first([*each.shifts, *fresh]), "is_told": each.is_told and each.is_open}
            alerts[at] = each.model_copy(update=joined)
            return
    alerts.append(new.model_copy(update={"shifts": fresh}))
