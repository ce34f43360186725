FROM python:3.11.13-slim
ENV NUMBA_CACHE_DIR=/var/cache/stream-logit \
    STREAM_LOGIT_HTTP__ADDRESS=0.0.0.0:9464
COPY pyproject.toml constraints.txt README.md /source/
COPY stream_logit /source/stream_logit
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[avro,protobuf]' \
    && rm -r /source \
    && useradd --uid 10001 --no-create-home stream-logit \
    && install -d -o stream-logit "$NUMBA_CACHE_DIR"
USER 10001
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["stream-logit"]
CMD ["run"]
