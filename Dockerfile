FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY shared shared
COPY services services
COPY building building
RUN python -m venv /opt/hedgerow/venv
RUN /opt/hedgerow/venv/bin/pip install --no-cache-dir --constraint requirements.lock ".[services]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/hedgerow /opt/hedgerow
ENV PATH=/opt/hedgerow/venv/bin:$PATH
ENV HOME=/tmp
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["hedgerow"]
CMD ["--help"]
