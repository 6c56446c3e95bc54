# From the repository's root: docker build -f deploy/Dockerfile -t tidemill .
FROM python:3.15-slim AS build
ARG EXTRAS=cluster,mysql,spark
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/tidemill \
 && /opt/tidemill/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.15-slim
COPY --from=build /opt/tidemill /opt/tidemill
RUN useradd --uid 1000 --create-home tidemill \
 && install -d -o tidemill -g tidemill /project \
 && install -d -o tidemill -g tidemill -m 700 /project/.tidemill
ENV PATH=/opt/tidemill/bin:$PATH PYTHONUNBUFFERED=1
USER tidemill
WORKDIR /project
VOLUME /project/.tidemill
EXPOSE 8750
HEALTHCHECK --interval=10s --start-period=60s \
  CMD ["python", "-I", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8750/healthz', timeout=5)"]
ENTRYPOINT ["tidemill"]
CMD ["up", "--host", "0.0.0.0"]
