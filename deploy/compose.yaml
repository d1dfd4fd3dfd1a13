# A cluster on one machine. docs/operations.md has the steps; the first is ./make-secrets.sh.
name: steerline

x-steerline: &steerline
  image: steerline:0.1.0
  build: {context: .., dockerfile: deploy/Dockerfile, target: steerline}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than any drain.
  stop_grace_period: 40s

x-cluster: &cluster
  STEERLINE_BROKER: redis://:${REDIS_PASSWORD:?run ./make-secrets.sh}@redis:6379
  STEERLINE_MODELS: &models ${STEERLINE_MODELS:-openai-community/gpt2}
  STEERLINE_METRICS_LISTEN: 0.0.0.0:9464

x-health: &health
  test:
    - CMD
    - python
    - -c
    - import urllib.request as web; web.urlopen("http://127.0.0.1:9464/health")
  interval: 10s
  # The first start downloads the models.
  start_period: 10m

services:
  redis:
    image: redis:7.2
    # It holds nothing that must outlast it.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD}"}
    healthcheck: {test: [CMD-SHELL, redis-cli ping | grep -q PONG], interval: 3s}
    networks: [inner]
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: steerline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-secrets.sh}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=steerline]
      interval: 3s
      start_period: 1m
    networks: [inner]
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]

  gateway:
    <<: *steerline
    command:
      - serve
      - --listen=0.0.0.0:50051
      - --tls-certificate=/run/secrets/certificate
      - --tls-key=/run/secrets/key
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    environment:
      <<: *cluster
      STEERLINE_DATABASE: postgresql://steerline:${POSTGRES_PASSWORD}@postgres/steerline
    healthcheck: *health
    networks: [default, inner]
    ports: ["${PUBLISH_ON:-127.0.0.1}:50051:50051"]
    secrets: [certificate, key]

  dashboard:
    <<: *steerline
    command:
      - dashboard
      - --listen=0.0.0.0:8501
      - --address=grpcs://gateway:50051
      - --tls-certificate=/run/secrets/certificate
      - --tls-key=/run/secrets/key
    depends_on: [gateway]
    environment: {STEERLINE_CA_FILE: /run/secrets/certificate}
    ports: ["${PUBLISH_ON:-127.0.0.1}:8501:8501"]
    secrets: [certificate, key]

  worker:
    <<: *steerline
    profiles: [cpu]
    command: [worker]
    depends_on:
      redis: {condition: service_healthy}
    environment: {<<: *cluster, HF_TOKEN: "${HF_TOKEN:-}"}
    healthcheck: *health
    networks: [default, inner]
    volumes: ["models:/home/steerline"]

  triton:
    <<: *steerline
    profiles: [gpu]
    image: steerline-triton:0.1.0
    build: {context: .., dockerfile: deploy/Dockerfile, target: triton}
    command:
      - triton
      - --repository=/opt/steerline/repository
      - --listen=0.0.0.0:8001
      - --tls-certificate=/run/secrets/certificate
      - --tls-key=/run/secrets/key
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    environment:
      HF_TOKEN: ${HF_TOKEN:-}
      STEERLINE_MODELS: *models
      STEERLINE_TRITON_CA_FILE: /run/secrets/certificate
      STEERLINE_TRITON_TOKEN: ${STEERLINE_TRITON_TOKEN}
    healthcheck:
      <<: *health
      test: [CMD, steerline, check-triton, "grpcs://127.0.0.1:8001"]
    secrets: [certificate, key]
    shm_size: 1g
    volumes: ["models:/home/steerline"]

  triton-worker:
    <<: *steerline
    profiles: [gpu]
    command: [worker, "--triton=grpcs://triton:8001"]
    depends_on:
      redis: {condition: service_healthy}
      triton: {condition: service_started}
    environment:
      <<: *cluster
      HF_TOKEN: ${HF_TOKEN:-}
      STEERLINE_TRITON_CA_FILE: /run/secrets/certificate
      STEERLINE_TRITON_TOKEN: ${STEERLINE_TRITON_TOKEN}
    healthcheck: *health
    networks: [default, inner]
    secrets: [certificate]
    volumes: ["models:/home/steerline"]

networks:
  inner: {internal: true}

secrets:
  certificate: {file: secrets/tls.crt}
  key: {file: secrets/tls.key}

volumes:
  models:
  postgres:
