"""The `automation` toolset: schedules and signals."""

from pydantic import Field

from taskloom_core.model import limits
from taskloom_core.model.inputs import Input, Paging, Signal
from taskloom_core.model.schedules import Schedule, ScheduleName
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.toolset import Call, Reply, Toolset

automation = Toolset(
    "automation",
    """setSchedule has a plan submitted by the clock; in its params, {"fromInput": name} is one of the plan's inputs. \
sendSignal completes a group's tasks that have waitFor.""",
)


class OneSchedule(Input):
    name: ScheduleName


class ListArguments(Paging):
    limit: int = Field(limits.PAGE, ge=1, le=limits.PAGE)


@automation.tool("setSchedule", "destroys", idempotent=True)
def set_schedule(call: Call, args: Schedule) -> Reply:
    """Have a plan submitted by the clock, in place of any schedule of that name. Each run is a new group."""
    found = call.tasks.set_schedule(**dict(args)).dump()
    return {"schedule": found.pop("schedules")[0]} | found


@automation.tool("listSchedules", "reads")
def list_schedules(call: Call, args: ListArguments) -> Reply:
    """List schedules, with their next and last runs."""
    found = call.tasks.schedules()
    page = replies.sliced("schedules", found.schedules, args, lambda schedule: schedule.dump())
    return page | {"warnings": found.warnings} if found.warnings else page


@automation.tool("deleteSchedule", "destroys", idempotent=True)
def delete_schedule(call: Call, args: OneSchedule) -> Reply:
    """Stop a schedule. Its runs stay."""
    call.tasks.delete_schedule(args.name)
    return {"deleted": args.name}


@automation.tool("sendSignal", "writes")
def send_signal(call: Call, args: Signal) -> Reply:
    """Tell a group that something has happened. A task that waits for it, now or later, completes with the payload."""
    return call.tasks.signal(args.group_id, args.signal, args.payload).dump()
