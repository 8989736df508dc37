# Set SLIDES, RESULTS and MODEL, then:  docker compose -f docker/compose.yaml run --rm segment
name: wsiseg

x-service: &service
  image: wsiseg
  build: {context: .., dockerfile: docker/cpu.Dockerfile}
  environment:
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    OPENCV_FOR_THREADS_NUM: "1"
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "true"
  volumes:
    - keys:/keys:ro
    - ${SLIDES:?set SLIDES to the folder of slides}:/slides:ro
    - ${RESULTS:?set RESULTS to a folder that user 1000 can write to}:/results

services:
  keys:
    <<: *service
    entrypoint: python /usr/local/share/make_keys.py /keys
    volumes: [keys:/keys]

  scheduler:
    <<: *service
    # Dask's status pages cannot be switched off here, so they stay inside the container.
    entrypoint: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /keys/cert.pem --tls-cert /keys/cert.pem --tls-key /keys/key.pem
    depends_on:
      keys: {condition: service_completed_successfully}

  worker:
    <<: *service
    entrypoint: >-
      dask worker tls://scheduler:8786 --nthreads 1 --no-nanny --no-dashboard --memory-limit 0
      --worker-class wsiseg.batch.worker.PrivateWorker
      --tls-ca-file /keys/cert.pem --tls-cert /keys/cert.pem --tls-key /keys/key.pem
    restart: unless-stopped
    deploy: {replicas: "${WORKERS:-2}"}
    depends_on: [scheduler]

  segment:
    <<: *service
    profiles: [segment]
    command: >-
      segment /slides --model ${MODEL:?set MODEL to a model for this tissue} --out /results
      --scheduler tls://scheduler:8786 --config /keys/client.yaml
    depends_on: [worker]

networks:
  # No route out, and no published port.
  default: {internal: true}

volumes:
  keys:
