"""The server's settings, from flags or NEARWISE_* environment variables."""

import re
from pathlib import Path

import joblib
import platformdirs
from pydantic import ByteSize, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MAX_SHARDS, MAX_REPLICAS = 1024, 16


class Config(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARWISE_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("nearwise"))
    threads: int = Field(default_factory=joblib.cpu_count, ge=1, le=1024)  # joblib heeds a container's CPU limit.
    workers: int = Field(1, ge=1, le=256)
    max_body: ByteSize = Field(ByteSize(256 * 2**20), gt=0)
    max_memory: ByteSize | None = Field(None, gt=0)
    max_queue: int = Field(4096, ge=1)
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    allow_keyless: bool = False
    log_requests: bool = False
    ray_address: str | None = None
    shards: int = Field(1, ge=1, le=MAX_SHARDS)
    replicas: int = Field(1, ge=1, le=MAX_REPLICAS)

    @field_validator("api_key", "read_key")
    @classmethod
    def _usable(cls, key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if key is not None and not re.fullmatch("[!-~]+", key.get_secret_value()):
            raise ValueError("a key is printable ASCII with no spaces, and not empty")
        if key is not None and info.field_name == "read_key" and info.data.get("api_key") in (None, key):
            raise ValueError("it needs a different --api-key beside it")
        return key
