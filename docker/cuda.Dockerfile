# From the project's root:  docker build -f docker/cuda.Dockerfile -t wsiseg-cuda .
# torch's wheels bring the CUDA libraries, and `docker run --gpus all` brings the driver.
FROM python:3.14-slim-trixie
RUN --mount=target=/src pip install --no-cache-dir "/src[train]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --create-home --uid 1000 wsiseg && install -d -o wsiseg /results
USER wsiseg
WORKDIR /home/wsiseg
ENTRYPOINT ["wsiseg"]
CMD ["--help"]
