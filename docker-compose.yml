services:
  nearwise:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  data:
