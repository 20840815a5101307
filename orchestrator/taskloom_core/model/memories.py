"""A memory, as callers get it."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from taskloom_core.model.inputs import Description, Note, Tags


class Metadata(BaseModel):
    model_config = ConfigDict(defer_build=True)

    created_at: datetime
    updated_at: datetime
    tags: Tags = []


class Memory(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    content: Description
    summary: Note | None = None
    metadata: Metadata
