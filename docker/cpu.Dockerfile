# From the project's root:  docker build -f docker/cpu.Dockerfile -t wsiseg .
FROM python:3.14-slim-trixie
RUN --mount=target=/src pip install --no-cache-dir /src
COPY docker/make_keys.py /usr/local/share/make_keys.py
# Named volumes take these owners, so the user can write to them.
RUN useradd --create-home --uid 1000 wsiseg && install -d -o wsiseg /results /keys
USER wsiseg
WORKDIR /home/wsiseg
ENTRYPOINT ["wsiseg"]
CMD ["--help"]
