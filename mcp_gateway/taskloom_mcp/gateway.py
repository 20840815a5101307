"""An MCP server for some toolsets, whatever the transport."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, wraps
from importlib.metadata import version
from typing import Any, ParamSpec, Protocol, TypeVar
from urllib.parse import unquote

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.subscriptions import ListenHandler

from taskloom_core import InvalidInputError, NotFoundError, StoreError, TaskloomError
from taskloom_core.model import json_values, limits
from taskloom_core.model.parsing import nearest
from taskloom_core.serving.tokens import Identity
from taskloom_mcp.subscriptions import Subscription
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.cancellation import CancelNotice
from taskloom_mcp.tools.toolset import Call, Toolset
from taskloom_mcp.workspaces import Workspaces

Context = ServerRequestContext[Any, Any]
Parameters = ParamSpec("Parameters")
T = TypeVar("T")


class Transport(Protocol):
    """What differs between stdio and HTTP."""

    def identify(self, context: Context) -> Identity: ...

    def cancel_notice(self, context: Context, call: Call) -> CancelNotice | None:
        """How this call would be cancelled, where the SDK would not hear of that."""

    async def set_subscribed(self, context: Context, call: Call, uri: str, subscribed: bool) -> None:
        """`resources/subscribe` and its opposite, which only handshake clients use."""


def _as_protocol_errors(method: Callable[Parameters, Awaitable[T]]) -> Callable[Parameters, Awaitable[T]]:
    @wraps(method)
    async def guarded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except TaskloomError as error:
            code = types.INTERNAL_ERROR if isinstance(error, StoreError) else types.INVALID_PARAMS
            raise MCPError(code, json_values.shorten(str(error), limits.NOTE)) from None

    return guarded


class Gateway:
    def __init__(self, toolsets: Sequence[Toolset], workspaces: Workspaces, transport: Transport) -> None:
        self._workspaces, self._transport = workspaces, transport
        self._tools = {name: tool for toolset in toolsets for name, tool in toolset.tools.items()}
        self._resources = [resource for toolset in toolsets for resource in toolset.resources]
        self._prompts = {name: prompt for toolset in toolsets for name, prompt in toolset.prompts.items()}
        self.server: Server[Any] = Server(
            "taskloom",
            version=version("taskloom"),
            instructions="\n\n".join(toolset.instructions for toolset in toolsets),
            get_tool_input_schema=lambda _name: None,  # no argument travels in a header
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_subscribe_resource=self._subscribe,
            on_unsubscribe_resource=self._subscribe,
            on_subscriptions_listen=self._listen,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )

    async def _call(self, context: Context) -> Call:
        identity = self._transport.identify(context)
        return Call(identity, await self._workspaces.get(identity.workspace), context.session.report_progress)

    @cached_property
    def _definitions(self) -> list[types.Tool]:
        return [tool.definition() for tool in self._tools.values()]

    async def _list_tools(self, _context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._definitions)

    @_as_protocol_errors
    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if not (tool := self._tools.get(params.name)):
            name = params.name[:60]
            raise NotFoundError(f'There is no tool "{name}". {nearest(name, list(self._tools))}')
        try:
            call = await self._call(context)
            call.cancel_notice = self._transport.cancel_notice(context, call)
            reply, failed = await tool.run(call, params.arguments or {}), False
        except TaskloomError as error:
            reply, failed = {"error": str(error)}, True
        reply, text = replies.fit(reply)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=reply, is_error=failed)

    def _described(self, templates: bool) -> list[dict[str, Any]]:
        return [
            {
                "uriTemplate" if templates else "uri": resource.uri,
                "name": resource.name,
                "description": inspect.getdoc(resource.read),
                "mimeType": resource.mime_type,
            }
            for resource in self._resources
            if resource.uri.endswith("{id}") == templates
        ]

    async def _list_resources(self, _context: Context, _params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult.model_validate({"resources": self._described(False)})

    async def _list_templates(self, _context: Context, _params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult.model_validate({"resourceTemplates": self._described(True)})

    @_as_protocol_errors
    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        for resource in self._resources:
            start, is_template, _ = resource.uri.partition("{id}")
            if params.uri.startswith(start) if is_template else params.uri == start:
                named = [unquote(params.uri[len(start) :])] if is_template else []
                call = await self._call(context)
                value = await call.threads.run(resource.read, call, *named)
                text = replies.fit_text(value) if isinstance(value, str) else replies.fit(value)[1]
                contents = types.TextResourceContents(uri=params.uri, text=text, mime_type=resource.mime_type)
                return types.ReadResourceResult(contents=[contents])
        raise NotFoundError(f"There is no such resource. These exist: {', '.join(one.uri for one in self._resources)}.")

    @_as_protocol_errors
    async def _subscribe(
        self, context: Context, params: types.SubscribeRequestParams | types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        subscribed = isinstance(params, types.SubscribeRequestParams)
        await self._transport.set_subscribed(context, await self._call(context), params.uri, subscribed)
        return types.EmptyResult()

    @_as_protocol_errors
    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        subscription = await Subscription.to(
            await self._call(context), params.notifications.resource_subscriptions or ()
        )
        return await ListenHandler(subscription)(context, params)

    async def _list_prompts(self, _context: Context, _params: object) -> types.ListPromptsResult:
        prompts = [
            types.Prompt(
                name=prompt.name,
                description=inspect.getdoc(prompt.write),
                arguments=[
                    types.PromptArgument(name=name, description=description, required=True)
                    for name, description in prompt.arguments.items()
                ],
            )
            for prompt in self._prompts.values()
        ]
        return types.ListPromptsResult(prompts=prompts)

    @_as_protocol_errors
    async def _get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        if not (prompt := self._prompts.get(params.name)):
            raise NotFoundError(f"There is no such prompt. {nearest(params.name[:60], list(self._prompts))}")
        given = params.arguments or {}
        if missing := [name for name in prompt.arguments if not given.get(name)]:
            raise InvalidInputError(f"{missing[0]} is required.")
        call = await self._call(context)
        text = await call.threads.run(prompt.write, call, *(given[name] for name in prompt.arguments))
        content = types.TextContent(text=replies.fit_text(text))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])
