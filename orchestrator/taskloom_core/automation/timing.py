"""When a schedule is next due."""

from datetime import datetime
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from taskloom_core.model import times
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.schedules import ScheduleRules
from taskloom_core.model.suggestions import misspelling_of

_SHORTHANDS = {
    "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
}  # fmt: skip


def _zone_named(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.strip().lower() not in known:
        close = misspelling_of(name, [*known.values()])
        raise InvalidInputError(
            f'"{name}" is not a time zone, such as Europe/Paris.' + (f' Did you mean "{close}"?' if close else "")
        )
    return known[name.strip().lower()]


class Timing(NamedTuple):
    cron: str | None
    every: str | None
    timezone: str

    @classmethod
    def of(cls, rules: ScheduleRules) -> Self:
        import tzlocal  # here, as is cronsim, so that commands don't wait for them to load

        try:
            zone = rules.timezone or tzlocal.get_localzone_name() or "UTC"
        except (KeyError, ValueError):
            raise InvalidInputError("This machine's time zone has no name, so give the schedule a timezone.") from None
        return cls(rules.cron, rules.every, _zone_named(zone))

    def after(self, now: int, due: int | None = None) -> int:
        """The first tick later than `now`. An interval keeps in step with the tick that was `due`."""
        if not self.cron:
            interval = times.milliseconds(times.duration(self.every))
            return now + interval - (now - (due or now)) % interval
        from cronsim import CronSim, CronSimError

        try:
            start = datetime.fromtimestamp(now / 1000, ZoneInfo(self.timezone))
            # In the hour that a change of clocks repeats, the first that it gives may be in the past.
            ticks = map(times.timestamp, CronSim(_SHORTHANDS.get(self.cron.strip().lower(), self.cron), start))
            return next(tick for tick in ticks if tick > now)
        except CronSimError as error:
            raise InvalidInputError(f'"{self.cron}" is not a cron expression such as "0 2 * * *": {error}.') from None
        except StopIteration:
            raise InvalidInputError(f'The cron expression "{self.cron}" never comes due.') from None
