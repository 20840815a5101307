import re

from playwright.sync_api import expect

from support.clients import token_for, web_client
from support.programs import gateway, stop, worker
from support.store import finish, job, plan
from support.waiting import until
from taskloom_core.todos.private_lists import Space

HOSTILE = '<img src=x onerror="document.title=`owned`"><script>document.title="owned"</script>'


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page, state, task_id):
    return page.locator(f'.column[data-state="{state}"] [data-key="{task_id}"]')


def test_the_overview_shows_what_needs_a_person_and_acts_on_it(tasks, visit):
    page = visit("overview")
    expect(page.get_by_text("No plans yet")).to_be_visible()
    tasks.submit(plan([], {"verificationMethod": "look"}, {"verificationMethod": "look"}, job("absent")))
    tasks.fail("t2", "disk full")
    tasks.complete("t3")
    tasks.complete("t4")
    tasks.cancel(tasks.submit(plan([], [0])).task_ids[0])
    needs = page.locator(".needs li")
    expect(needs).to_contain_text(["disk full", "awaits a verdict", "awaits a verdict", "stalled", "absent"])
    button(page, "Retry").click()
    button(page.locator('[data-key="t3"]'), "Approve").click()
    button(page.locator('[data-key="t4"]'), "Reject").click()
    page.get_by_label("What is wrong?").fill("wrong colour")
    button(page.locator("dialog"), "Reject").click()
    expect(needs).to_contain_text(["wrong colour", "stalled", "absent"])
    expect(page.locator('.group[data-key="g1"]')).to_contain_text("1 of 4 completed")
    assert [tasks.get(task_id).state for task_id in ("t2", "t3", "t4")] == ["ready", "completed", "failed"]
    with worker():
        expect(page.locator('[data-key="Live workers"] li')).to_have_count(1)


def test_the_list_searches_filters_and_opens_to_each_attempt(tasks, visit):
    with worker():
        finish(
            tasks,
            {"title": "Flaky one", **job("flaky", {"failures": 1})},
            job("echo", {"value": 12345678901234567890}),
            [],
        )
    page = visit("list")
    expect(page.locator(".task")).to_have_count(4)
    page.get_by_role("searchbox").press_sequentially("flaky ONE")
    expect(page.locator(".task")).to_have_count(1)
    page.get_by_text("Flaky one").click()
    expect(page.locator(".attempt")).to_contain_text(["completed", 'raise ValueError(f"attempt'])
    page.reload()
    expect(page.locator(".attempt")).to_have_count(2)
    page.get_by_role("searchbox").fill("")
    page.get_by_label("State").select_option("completed")
    expect(page.locator(".task")).to_have_count(2)
    page.get_by_text("step 1").click()
    expect(page.locator('[data-key="Result"] pre')).to_have_text("12345678901234567890")


def test_a_person_creates_edits_and_cancels_a_task(tasks, visit):
    page = visit("list")
    button(page, "New task").click()
    page.get_by_label("Title", exact=True).fill("By hand")
    page.get_by_label("Tags").fill("a, b")
    page.get_by_label("Params").fill('{"n": 12345678901234567890}')
    page.get_by_label("Depends on").fill("t9")
    button(page, "Create").click()
    expect(page.locator("dialog .problem")).to_contain_text("no task t9")
    page.get_by_label("Depends on").fill("")
    button(page, "Create").click()
    page.get_by_text("By hand").click()
    button(page, "Edit").click()
    tasks.update("t1", description="written meanwhile")
    page.get_by_label("Title", exact=True).fill("Renamed")
    page.get_by_label("Tags").fill("")
    page.get_by_label("Handler").fill("echo")
    button(page, "Save").click()
    expect(page.locator(".task")).to_contain_text("Renamed")
    task = tasks.get("t1")
    assert (task.tags, task.description, task.execution_config.params) == (
        None,
        "written meanwhile",
        {"n": 12345678901234567890},
    )
    button(page, "Cancel").click()
    button(page, "Cancel it").click()
    expect(page.locator(".task .pill")).to_have_text("cancelled")


def test_a_card_moves_by_drag_or_keyboard_and_a_refusal_gives_the_engines_reason(tasks, visit):
    tasks.submit(plan({"priority": "high"}, [0]))
    page = visit("kanban?group=g1")
    expect(card(page, "ready", "t2")).to_contain_text("high")
    card(page, "pending", "t3").drag_to(page.locator('.column[data-state="running"]'))
    expect(page.get_by_role("alert")).to_contain_text('can\'t start: it waits for t2 "step 0"')
    card(page, "ready", "t2").drag_to(page.locator('.column[data-state="completed"]'))
    expect(page.locator(".rate")).to_have_text("50% completed")
    card(page, "ready", "t3").focus()
    for key in ("Space", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(card(page, "running", "t3")).to_be_focused()
    assert tasks.get("t3").execution_status.claimed_by == "ada"


def test_the_graph_is_layered_live_and_shows_the_path_to_a_root_cause(tasks, visit):
    tasks.submit(plan([], [0], [1], {"parent": 2}, []))
    page = visit("graph?group=g1")
    nodes = [page.locator(f'.node[data-id="t{number}"]') for number in (2, 3, 5, 4)]
    lefts = [node.bounding_box()["x"] for node in nodes]
    assert lefts == sorted(set(lefts))
    tasks.fail("t2", "broke")
    expect(nodes[0]).to_contain_text("t2 · failed")
    nodes[2].click()
    expect(page.locator(".why")).to_contain_text("t5 waits for t2 step 0 failed")
    expect(page.locator(".node.lit")).to_have_count(3)
    before = nodes[0].bounding_box()
    button(page, "Zoom in").click()
    zoomed = nodes[0].bounding_box()
    page.locator(".drawing").press("ArrowLeft")
    assert (zoomed["width"] > before["width"], nodes[0].bounding_box()["x"] > zoomed["x"]) == (True, True)
    tasks.add("Late", groupId="g1")
    expect(page.locator(".node")).to_have_count(6)


def test_hostile_text_stays_text_in_every_view_at_phone_width(tasks, visit):
    hostile = {"title": HOSTILE, "description": HOSTILE, "tags": [HOSTILE]}
    tasks.submit({"mainTask": hostile, "subtasks": [hostile], "groupId": HOSTILE})
    tasks.set_state("t2", "failed", error=HOSTILE, note=HOSTILE, result=HOSTILE)
    page = visit("overview", viewport={"width": 375, "height": 700})
    for view in ("overview", "list", "kanban", "graph", "list?task=t2", "graph?task=t2"):
        page.evaluate("view => location.hash = '#/' + view", view)
        expect(page.locator("main")).to_have_attribute("data-view", view.partition("?")[0])
        expect(page.locator(".details" if "task" in view else "main")).to_contain_text(HOSTILE)
        assert page.locator("#frame img, #frame script").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") == 375
    assert "owned" not in page.title()


def test_the_page_does_not_poll_and_catches_up_after_a_dropped_connection(tasks, visit, served):
    page = visit("list")
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    page.clock.install()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.reload()
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    asked.clear()
    page.clock.run_for(600_000)
    assert page.evaluate("() => fetch('/healthz').then(reply => reply.ok)")
    assert asked == [f"{served.url}/healthz"]
    stop(served)
    expect(page.locator(".live")).to_have_text("Reconnecting")
    tasks.add("Made while away")
    with gateway("--port", re.search(r"\d+$", served.url)[0]):
        expect(page.get_by_text("Made while away")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    def background():
        return page.evaluate("() => getComputedStyle(document.body).backgroundColor")

    page = visit("overview", color_scheme="dark")
    assert background() == "rgb(17, 19, 24)"
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    until(lambda: background() == "rgb(245, 246, 248)")


def test_a_reader_is_offered_no_actions_and_is_refused_any(tasks, visit, served):
    tasks.add("Look only")
    page = visit("list?task=t1", role="read")
    expect(page.locator(".details")).to_be_visible()
    assert page.locator("main button, header .primary").count() == 0
    with web_client(served.url, token_for(tasks, "read")) as web:
        assert web.post("/api/tools/deleteTodo", json={"id": 1}).status_code == 403
        assert "script-src 'self';" in web.get("/").headers["content-security-policy"]
    with web_client(served.url, token_for(tasks, "admin", workspace="other")) as web:
        assert web.get("/api/task?id=t1").status_code == 404


def test_memories_are_searched_and_only_ones_own_lists_are_shown(tasks, visit):
    tasks.memories.add("We chose Postgres for the orders.", HOSTILE)
    page = visit("memories")
    button(page, "New memory").click()
    page.get_by_label("Content").fill("The build needs Node.")
    button(page, "Save").click()
    expect(page.locator(".memory")).to_contain_text(["needs Node", HOSTILE])
    page.get_by_role("searchbox").fill("postgres order")
    expect(page.locator(".memory").first).to_contain_text("We chose")

    Space(tasks.engine, "bo", "list").revise(lambda todos: todos.add("Bo's secret"))
    page.get_by_role("link", name="mine").click()
    page.get_by_label("Add a todo").fill("Buy milk")
    button(page, "Add").click()
    page.get_by_role("checkbox", name="Buy milk").click()
    Space(tasks.engine, "ada", "focus").revise(lambda stack: stack.add("Deep work"))
    expect(page.locator("main li")).to_have_text(["✓Buy milk", "Deep work"])


def test_the_overview_names_its_workspace_and_points_to_work_left_in_default(tasks, visit):
    tasks.add("From before the upgrade")
    page = visit("overview", workspace="shop-git-0123abcd", viewport={"width": 400, "height": 800})
    expect(page.get_by_role("heading", name="Groups in shop-git-0123abcd")).to_be_visible()
    expect(page.locator('[data-key="notice"]')).to_contain_text('set workspace = "default"')
