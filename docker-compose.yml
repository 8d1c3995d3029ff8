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

volumes:
  data:
