# `docker compose up --wait` serves an empty, in-memory GCS emulator at http://127.0.0.1:4443.
# TFFS_EMULATOR_PORT picks another port.
services:
  gcs:
    image: fsouza/fake-gcs-server:1.54.0
    command:
      - -scheme=http
      - -host=0.0.0.0
      - -port=4443
      # The filesystem backend loses directory markers and cannot hold `a` beside `a/b`.
      - -backend=memory
      - -log-level=error
      - -external-url=http://127.0.0.1:${TFFS_EMULATOR_PORT:-4443}
      - -public-host=127.0.0.1:${TFFS_EMULATOR_PORT:-4443}
    ports:
      - 127.0.0.1:${TFFS_EMULATOR_PORT:-4443}:4443
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:4443/_internal/healthcheck"]
      interval: 1s
      timeout: 2s
      retries: 30
