FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY shared shared
COPY services services
COPY container /opt/hedgerow/container
RUN python -m venv /opt/hedgerow/venv
RUN /opt/hedgerow/venv/bin/pip install --no-cache-dir --constraint requirements.lock ".[services]"
RUN sh /opt/hedgerow/container/compile.sh

FROM python:3.11-slim-bookworm
# numba's cache is keyed on the paths of the sources, so both stages use the same folder.
COPY --from=build /opt/hedgerow /opt/hedgerow
ENV PATH=/opt/hedgerow/container/bin:$PATH
ENV HOME=/tmp
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["hedgerow"]
CMD ["--help"]
