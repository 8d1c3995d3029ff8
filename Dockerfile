FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml README.md ./
COPY app app
COPY nearwise nearwise
ARG EXTRAS=""
RUN UV_PROJECT_ENVIRONMENT=/opt/nearwise uv sync $EXTRAS --no-dev --no-editable --compile-bytecode

FROM build AS locust
RUN uv pip install --python /opt/nearwise locust
COPY loadtest loadtest
USER 10001
ENTRYPOINT ["/opt/nearwise/bin/python", "-m", "locust", "-f", "loadtest/locustfile.py"]

FROM python:3.12-slim
COPY --from=build /opt/nearwise /opt/nearwise
RUN useradd --create-home --uid 10001 nearwise && install -d -o nearwise /data
USER 10001
# Kernels are kept in the volume: on a CPU unlike the builder's they compile once, not at each start.
ENV PATH=/opt/nearwise/bin:$PATH NEARWISE_HOST=0.0.0.0 NEARWISE_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels
RUN nearwise compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen(f\"http://127.0.0.1:{os.environ.get('NEARWISE_PORT', 8000)}/ready\")"]
CMD ["nearwise", "serve"]
