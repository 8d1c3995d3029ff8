x-ray: &ray
  profiles: [ray]
  build: { context: ., args: { EXTRAS: --extra ray } }
  shm_size: 1gb
  restart: unless-stopped
  environment: &ray-environment
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-}
    RAY_USAGE_STATS_ENABLED: "0"

services:
  nearwise:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      NEARWISE_API_KEY: ${NEARWISE_API_KEY:-}
      NEARWISE_READ_KEY: ${NEARWISE_READ_KEY:-}
      # The port is published on 127.0.0.1 alone. Before you widen it, remove this line and set a key.
      NEARWISE_ALLOW_KEYLESS: "true"
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 60s

  locust:
    profiles: [load]
    build: { context: ., target: locust }
    command: --headless -H http://nearwise:8000 -u 16 -r 16 -t 60s
    environment:
      NEARWISE_API_KEY: ${NEARWISE_API_KEY:-}
      LOCUST_SCENARIO: ${LOCUST_SCENARIO:-mixed}
    depends_on:
      nearwise: { condition: service_healthy }

  # Ray's ports are reachable only inside the compose network: whoever reaches them with the token can run code.
  ray-head:
    <<: *ray
    command:
      - sh
      - -c
      - >-
        ray start --head --port 6379 --num-cpus 0 --include-dashboard false --object-store-memory 500000000 &&
        exec nearwise serve --ray-address auto --shards 2 --replicas 2
    ports:
      - "127.0.0.1:8001:8000"
    environment:
      <<: *ray-environment
      NEARWISE_API_KEY: ${NEARWISE_API_KEY:-}
      NEARWISE_READ_KEY: ${NEARWISE_READ_KEY:-}
      NEARWISE_ALLOW_KEYLESS: "true"
    volumes:
      - cluster-data:/data
    stop_grace_period: 60s

  ray-worker:
    <<: *ray
    command: ray start --block --address ray-head:6379 --object-store-memory 500000000
    healthcheck: { disable: true }
    depends_on: [ray-head]
    deploy: { replicas: 2 }

volumes:
  data:
  cluster-data:
