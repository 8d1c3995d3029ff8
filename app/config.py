"""The server's settings, from flags or NEARWISE_* environment variables."""

from pathlib import Path

import joblib
import platformdirs
from pydantic import ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARWISE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("nearwise"))
    threads: int = Field(default_factory=joblib.cpu_count, ge=1, le=1024)  # joblib heeds a container's CPU limit.
    max_body: ByteSize = Field(ByteSize(256 * 2**20), gt=0)
