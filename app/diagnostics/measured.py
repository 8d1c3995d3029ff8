"""What the replies of diagnostics share."""

from pydantic import BaseModel, Field


class Measured(BaseModel):
    rows: int = Field(description="The rows that it was measured among: all of them, or a random sample.")
    queries: int
    exact: bool = Field(description="Whether it took every row and query, by exact search.")


class Histogram(BaseModel):
    """counts[i] is of the values from edges[i] up to edges[i + 1]."""

    edges: list[float]
    counts: list[int]
