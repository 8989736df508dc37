# Set SLIDES, RESULTS and MODEL, then:  docker compose run --rm segment
name: wsiseg

x-service: &service
  image: wsiseg
  build: {context: ., dockerfile: docker/cpu.Dockerfile}
  environment:
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    OPENCV_FOR_THREADS_NUM: "1"
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "true"
  volumes:
    - keys:/keys:ro
    # With defaults, so that `docker compose down -v` needs none of them. A missing folder is an error.
    - {type: bind, source: "${SLIDES:-./slides}", target: /slides, read_only: true, bind: {create_host_path: false}}
    - {type: bind, source: "${RESULTS:-./results}", target: /results, bind: {create_host_path: false}}

services:
  keys:
    <<: *service
    entrypoint: python /usr/local/share/make_keys.py /keys
    volumes: [keys:/keys]

  scheduler:
    <<: *service
    # Dask's status pages cannot be switched off here, so they stay inside the container.
    # Once it has been idle it ends, and takes the workers and their mounts with it.
    entrypoint: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --idle-timeout 5m
      --tls-ca-file /keys/cert.pem --tls-cert /keys/cert.pem --tls-key /keys/key.pem
    depends_on:
      keys: {condition: service_completed_successfully}

  worker:
    <<: *service
    entrypoint: >-
      dask worker tls://scheduler:8786 --nthreads 1 --no-nanny --no-dashboard --memory-limit 0
      --death-timeout 60 --worker-class wsiseg.cluster.worker.PrivateWorker
      --tls-ca-file /keys/cert.pem --tls-cert /keys/cert.pem --tls-key /keys/key.pem
    restart: on-failure:20
    deploy: {replicas: "${WORKERS:-2}"}
    depends_on: [scheduler]

  segment:
    <<: *service
    profiles: [segment]
    command: >-
      segment /slides ${MODEL:+--model $MODEL} --out /results
      --scheduler tls://scheduler:8786 --config /keys/client.yaml
    depends_on: [worker]

networks:
  # No route out, and no published port.
  default: {internal: true}

volumes:
  keys:
